-- The twin of the driver in the core: judges every entry of a decision first, and spends second.
--
-- A state is its time and up to five cells, `a` to `e`, which only its meter understands.
-- They stay in locals, since in Redis a table costs more than all the arithmetic.
local ledger = use('ledger')
local read, find, file, write = ledger.read, ledger.find, ledger.file, ledger.write
local now, bytes, pack, byte, sub, KEYS = request.now, ARGV[1], struct.pack, string.byte, string.sub, KEYS

-- A reading is its wait and its cells. Marks in the place of the wait tell of anything unusual.
local NO_RECORD, DATED, OVERRIDDEN = pack('<d', -1), -2, -3

-- Of the decision in hand: its subjects by place, and how many keys and readings came before it.
local subjects, keysBefore, readingsBefore = {}, 1, 0
local readings = {}

-- Judges an entry, then the rest of its decision, and on the way back spends. Returns whether it is admitted.
local function apply(entry, admitted)
  local subject, op, next = subjects[entry.place], entry.op, entry.next
  local plain, i, from = subject[3] == 0
  if op ~= 'guard' or not plain then
    i, from = find(subject, entry.id)
  end
  -- Nearly every request checks for a penalty record, and nearly none has one.
  if op == 'guard' and not from then
    readings[readingsBefore + entry.index] = NO_RECORD
    return next and apply(next, admitted) or not next and admitted
  end

  local meter, logKey = loaded[entry.meter] or use(entry.meter), entry.logKey
  if logKey then
    entry.log = KEYS[keysBefore + logKey]
  end
  local budget = plain and entry or use('override').budgetOf(entry, subject)

  local at, a, b, c, d, e = now
  if from then
    -- Time never runs backwards for a meter.
    at = from > at and from or at
    if not plain then
      d, e = subject[i + 7], subject[i + 8]
    end
    a, b, c, d, e = meter.advance(budget, from, at, subject[i + 4], subject[i + 5], subject[i + 6], d, e)
  else
    a, b, c, d, e = meter.advance(budget, at, at, 0, 0, 0, 0, 0)
  end

  -- Reading a log drops its old entries, and that is a change.
  local waitMs, changed = 0, logKey and from
  if op == 'take' or op == 'shadow' or op == 'check' or op == 'guard' then
    local amount = entry.amount
    local counts = amount > 0 and (plain or not budget.lifted)
    waitMs = counts and meter.waitMs(budget, at, amount, a, b, c, d, e) or 0
    admitted = admitted and (waitMs == 0 or op == 'shadow')
    if next then
      admitted, next = apply(next, admitted), nil
    end
    if admitted and counts and waitMs == 0 and (op == 'take' or op == 'shadow') then
      changed, a, b, c, d, e = true, meter.add(budget, at, amount, at, a, b, c, d, e)
    end
  elseif op ~= 'read' then
    changed, budget, waitMs, a, b, c, d, e = true, use('amend')(entry, meter, subject, budget, at, a, b, c, d, e)
  end
  if changed then
    file(subject, i, entry.id, at, meter.keepMs(budget, at, a, b, c, d, e), a, b, c, d, e)
  end

  local reading = pack(e and '<dddddd' or c and '<dddd' or '<ddd', waitMs, a, b, c, d, e)
  if at > now then
    reading = pack('<dd', DATED, at) .. reading
  end
  if budget ~= entry then
    reading = pack('<ddd', OVERRIDDEN, budget.override, budget.overrideMs) .. reading
  end
  readings[readingsBefore + entry.index] = reading
  -- Only an entry that does not depend on the rest comes here with some still to go.
  if next then
    return apply(next, admitted)
  end
  return admitted
end

local plans, fields, position, size = request.plans, {}, request.position, #bytes
while position <= size do
  local plan = plans[byte(bytes, position)]
  local places = plan.places
  for place = 1, places do
    local field = sub(bytes, position + 1, position + 14)
    position, fields[place], subjects[place] = position + 14, field, read(KEYS[keysBefore + place], field)
  end
  apply(plan.first, true)
  for place = 1, places do
    write(KEYS[keysBefore + place], fields[place], subjects[place])
  end
  position, keysBefore, readingsBefore = position + 1, keysBefore + plan.keys, readingsBefore + plan.size
end

return table.concat(readings)
