-- The twin of the driver in the core: judges every entry of a decision first, and spends second.
local ledger = use('ledger')
local open, find, write = ledger.open, ledger.find, ledger.write
local now, calls = request.now, request.calls

local BLANK = { 0, 0, 0, 0, 0 }
-- In place of a whole reading.
local CLEAN = -1

-- Fills the entry's state with the subject's, advanced to now. Decisions that share a plan reuse its tables.
local function read(entry, subject, record, at)
  local budget, state, cells = entry.budget, entry.state, subject.cells
  if not state then
    -- Sized once, for these fields and any meter's.
    state = { at = 0, waitMs = 0, subject = 0, record = 0, budget = 0, override = 0, log = 0, meter = 0, used = 0 }
    state.meter, entry.state = use(budget.meter), state
  end
  local meter, override = state.meter, false
  if subject.overridden then
    local i, live = find(cells, -budget.id)
    override = live and { count = cells[i + 4], leftMs = live + cells[i + 3] - now }
    budget = override and use('budget').resize(budget, override.count) or budget
  end
  state.at, state.waitMs, state.subject, state.record = at or now, 0, subject, record or false
  state.budget, state.override = budget, override or false
  if at then
    meter.unpack(state, cells, record + 4)
  else
    meter.unpack(state, BLANK, 1)
  end
  return state, meter, budget
end

local function file(state, meter)
  local budget = state.budget
  write(state.subject, state.record, budget.id, meter, state, meter.keepMs(state, budget))
end

-- The decision's keys follow KEYS[keyBase], and its fields calls[fieldBase]. Returns whether it is admitted.
local function judge(entries, keyBase, fieldBase)
  local admitted = true
  for i = 1, #entries do
    local entry = entries[i]
    local op, place = entry.op, entry.place
    local subject = open(KEYS[keyBase + place], calls[fieldBase + place])
    local record, at = find(subject.cells, entry.budget.id)
    -- Nearly every request checks a penalty record that is not there.
    entry.clean = not at and op == 'check' and entry.budget.meter == 'penalty'
    if not entry.clean then
      local state, meter, budget = read(entry, subject, record, at)
      state.log = entry.log and KEYS[keyBase + entry.log] or false
      -- Time never runs backwards for a meter.
      meter.advance(state, budget, at and at > now and at or now)

      if op == 'take' or op == 'check' or op == 'shadow' then
        if entry.amount > 0 and not budget.lifted then
          local waitMs = meter.waitMs(state, budget, entry.amount)
          state.waitMs, admitted = waitMs, admitted and (waitMs == 0 or op == 'shadow')
        end
      elseif op ~= 'read' then
        use('amend')[op](entry, meter, state)
        file(state, meter)
      end
      -- Reading a log drops its old entries, and that is a change.
      if state.log and at then
        file(state, meter)
      end
    end
  end
  return admitted
end

-- Spends, and appends a reading for each entry: its wait, its time, how long it is overridden for, its cells and
-- any override's count.
local function conclude(entries, admitted, reply, size)
  for i = 1, #entries do
    local entry = entries[i]
    if entry.clean then
      reply[size + 1], size = CLEAN, size + 1
    else
      local op, state = entry.op, entry.state
      local meter, budget, waitMs, override = state.meter, state.budget, state.waitMs, state.override
      if admitted and (op == 'take' or op == 'shadow') and waitMs == 0 and entry.amount > 0 and not budget.lifted then
        meter.add(state, budget, entry.amount, state.at)
        file(state, meter)
      end
      reply[size + 1] = waitMs
      reply[size + 2] = state.at
      reply[size + 3] = override and override.leftMs or 0
      meter.pack(state, reply, size + 4)
      size = size + 3 + meter.width
      if override then
        reply[size + 1], size = override.count, size + 1
      end
    end
  end
  return size
end

-- `calls` holds, for each decision, the number of its plan and then a field for each of the plan's places.
return function(reply)
  local plans, budgets = request.plans, request.budgets
  for _, plan in ipairs(plans) do
    for _, entry in ipairs(plan.entries) do
      entry.budget = budgets[entry.budget]
    end
  end

  local keyBase, fieldBase, size = 1, 1, #reply
  while calls[fieldBase] do
    local plan = plans[calls[fieldBase]]
    size = conclude(plan.entries, judge(plan.entries, keyBase, fieldBase), reply, size)
    keyBase, fieldBase = keyBase + plan.places, fieldBase + plan.places + 1
  end
  ledger.save()
end
