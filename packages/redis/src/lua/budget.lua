local MAX_COUNT = 999999999999999

-- The budget under an override: another count, with the burst scaled to match.
local function resize(budget, count)
  if count == math.huge then
    return setmetatable({ lifted = true }, { __index = budget })
  end
  local burst
  if budget.burst and budget.count > 0 then
    burst = math.min(MAX_COUNT, math.max(1, math.floor(budget.burst * count / budget.count + 0.5)))
  end
  local size = count == 0 and 0 or budget.queue and budget.queue + 1 or burst or count
  local kept = budget.reserved and math.ceil(size * budget.reserved - 1e-9) or 0
  local capacity = size - kept
  local largest = math.max(count, burst or 0)
  local maxCost = (kept > 0 or count == 0) and math.min(capacity, largest) or largest
  return setmetatable({ count = count, capacity = capacity, maxCost = maxCost }, { __index = budget })
end

return { resize = resize }
