local ledger = use('ledger')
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
  local i, at = ledger.find(subject, -entry.id)
  if not at then
    return entry
  end
  local budget = resize(entry, subject[i + 4])
  budget.override, budget.overrideMs = subject[i + 4], at + subject[i + 3] - request.now
  return setmetatable(budget, { __index = entry })
end

-- Sets the subject's own count for `forMs`; 0 removes it. Returns the budget from now on.
function override.set(entry, subject, count, forMs)
  ledger.file(subject, (ledger.find(subject, -entry.id)), -entry.id, request.now, forMs, count)
  return override.budgetOf(entry, subject)
end

return override
