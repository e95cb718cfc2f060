local arithmetic = use('arithmetic')
local divide, MAX_USED, MAX_WAIT_MS = arithmetic.divide, arithmetic.MAX_USED, arithmetic.MAX_WAIT_MS

local function drainMs(budget, excess, fraction)
  local count = budget.count
  if count == 0 then
    return budget.windowMs
  end
  local ms = divide(excess, budget.windowMs, fraction + count - 1, count)
  return ms < MAX_WAIT_MS and ms or MAX_WAIT_MS
end

return {
  advance = function(budget, at, now, used, fraction, busyMs)
    local windowMs = budget.windowMs
    local whole, part = divide(now - at, budget.count, 0, windowMs)
    used, fraction = used - whole, fraction - part
    if fraction < 0 then
      used, fraction = used - 1, fraction + windowMs
    end
    if used < 0 or (used == 0 and fraction == 0) then
      return 0, 0, 0
    end
    return used, fraction, busyMs + now - at
  end,

  waitMs = function(budget, _, amount, used, fraction)
    if amount > budget.maxCost then
      return math.huge
    end
    local level = budget.capacity - amount
    local excess = level > 0 and used - level or used
    return (excess > 0 or (excess == 0 and fraction > 0)) and drainMs(budget, excess, fraction) or 0
  end,

  add = function(_, now, amount, at, used, fraction, busyMs)
    used = used + amount
    return used < MAX_USED and used or MAX_USED, fraction, now - at > busyMs and now - at or busyMs
  end,

  remove = function(_, now, amount, at, used, fraction, busyMs)
    if at < now - busyMs then
      return used, fraction, busyMs
    elseif used < amount then
      return 0, 0, 0
    end
    return used - amount, fraction, busyMs
  end,

  keepMs = function(budget, _, used, fraction)
    return (used > 0 or fraction > 0) and drainMs(budget, used, fraction) or 0
  end,
}
