local record = use('record')
local MAX_COUNT = 999999999999999

-- The twin of `resize`: another count, with the burst scaled to match.
local function resize(budget, count)
  if count == math.huge then
    return { lifted = true }
  end
  local terms, burst = cjson.decode(budget.terms), nil
  if terms.burst and budget.count > 0 then
    burst = math.min(MAX_COUNT, math.max(1, math.floor(terms.burst * count / budget.count + 0.5)))
  end
  local size = count == 0 and 0 or terms.queue and terms.queue + 1 or burst or count
  local kept = terms.reserved and math.ceil(size * terms.reserved - 1e-9) or 0
  local capacity = size - kept
  local largest = math.max(count, burst or 0)
  local maxCost = (kept > 0 or count == 0) and math.min(capacity, largest) or largest
  return { count = count, capacity = capacity, maxCost = maxCost }
end

local override = {}

-- The entry's budget, or what the subject's override makes of it.
function override.budgetOf(entry, subject)
  local position, _, at, count = record.find(subject.bytes, -entry.id)
  if not at then
    return entry
  end
  local budget, keepMs = resize(entry, count), select(4, record.read(subject.bytes, position))
  budget.override, budget.overrideMs = count, at + keepMs - request.now
  return setmetatable(budget, { __index = entry })
end

-- Makes the entry's amount the subject's count, for the entry's time; 0 removes it. Returns the budget from now on.
function override.set(entry, subject)
  use('ledger').file(subject, -entry.id, record.encode(-entry.id, request.now, entry.time, entry.amount, 0, 0, 0, 0))
  return override.budgetOf(entry, subject)
end

return override
