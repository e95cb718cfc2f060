-- The twin of the driver in the core: judges every entry of a decision first, and spends second.
--
-- A state is its time and up to five cells, `a` to `e`, which only its meter understands.
-- They stay in locals, since in Redis a table costs more than all the arithmetic.
local record, ledger = use('record'), use('ledger')
local find, encode = record.find, record.encode
local open, file, close, subjects = ledger.open, ledger.file, ledger.close, ledger.subjects
local now, bytes, KEYS, unpack = request.now, ARGV[1], KEYS, struct.unpack

-- A reading is a record. Marks before it tell of a wait or an override, or stand in for a missing penalty record.
local NO_RECORD, WAIT, OVERRIDDEN = '\0', 3, 4

local readings, readingsBefore, keysBefore = { request.header }, 1, 1

function request.readingsSoFar()
  return table.concat(readings, '', 2, readingsBefore)
end

-- Judges an entry, then the rest of its decision, and on the way back spends. Returns whether it is admitted.
local function apply(entry, admitted)
  local subject, op, next = subjects[entry.place], entry.op, entry.next
  local plain = subject.plain
  -- Nearly every request checks for a penalty record, and a plain subject has none.
  if plain and op == 'guard' then
    readings[readingsBefore + entry.index] = NO_RECORD
    return next and apply(next, admitted) or not next and admitted
  end

  local id, meter, logKey, budget = entry.id, loaded[entry.meter] or use(entry.meter), entry.logKey, entry
  local from, after, at, a, b, c, d, e = find(subject.bytes, id, plain and entry.guess)
  if logKey then
    entry.log = KEYS[keysBefore + logKey]
  end
  if plain then
    entry.guess = from
  else
    budget = use('override').budgetOf(entry, subject)
  end

  -- Reading a log drops its old entries, and that is a change.
  local waitMs, changed = 0, logKey and at
  if at then
    -- Time never runs backwards for a meter.
    local to = at > now and at or now
    at, a, b, c, d, e = to, meter.advance(budget, at, to, a, b, c, d, e)
  else
    at, a, b, c, d, e = now, meter.advance(budget, now, now, 0, 0, 0, 0, 0)
  end

  if op == 'take' or op == 'shadow' or op == 'check' or op == 'guard' then
    local amount = entry.amount
    local counts = amount > 0 and (plain or not budget.lifted)
    waitMs = counts and meter.waitMs(budget, at, amount, a, b, c, d, e) or 0
    admitted = admitted and (waitMs == 0 or op == 'shadow')
    if next then
      admitted, next = apply(next, admitted), nil
    end
    if admitted and counts and waitMs == 0 and (op == 'take' or op == 'shadow') then
      changed, a, b, c = true, meter.add(budget, at, amount, at, a, b, c)
    end
  elseif op == 'override' then
    changed, budget = true, use('override').set(entry, subject)
  elseif op ~= 'read' then
    changed, waitMs, a, b, c, d, e = true, use('amend')(entry, meter, budget, at, a, b, c, d, e)
  end

  local keepMs = changed and meter.keepMs(budget, at, a, b, c, d, e) or 0
  local reading = encode(id, at, keepMs, a, b, c, d, e)
  if changed and (from or keepMs > 0) then
    file(subject, id, keepMs > 0 and reading or '', at + keepMs, from, after)
  end

  if waitMs > 0 then
    reading = struct.pack('<Bd', WAIT, waitMs) .. reading
  end
  if budget ~= entry then
    reading = struct.pack('<Bdd', OVERRIDDEN, budget.override, budget.overrideMs) .. reading
  end
  readings[readingsBefore + entry.index] = reading
  -- Only an entry that does not depend on the rest comes here with some still to go.
  if next then
    ledger.settle(subject)
    return apply(next, admitted)
  end
  return admitted
end

local plans, position, size = request.plans, request.position, #bytes
while position <= size do
  local number, field
  number, field, position = unpack('Bc14', bytes, position)
  local plan = plans[number]
  open(1, KEYS[keysBefore + 1], field)
  for place = 2, plan.places do
    field, position = unpack('c14', bytes, position)
    open(place, KEYS[keysBefore + place], field)
  end
  apply(plan.first, true)
  for place = 1, plan.places do
    close(subjects[place])
  end
  keysBefore, readingsBefore = keysBefore + plan.keys, readingsBefore + plan.size
end

return table.concat(readings)
