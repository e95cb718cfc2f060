local arithmetic = use('arithmetic')
local divide, MAX_USED, MAX_WAIT_MS = arithmetic.divide, arithmetic.MAX_USED, arithmetic.MAX_WAIT_MS

-- How long it takes for `used` whole units and the fraction to drain.
local function drainMs(budget, _, used, fraction)
  local count = budget.count
  if used == 0 and fraction == 0 then
    return 0
  elseif count == 0 then
    return budget.windowMs
  end
  local ms = divide(used, budget.windowMs, fraction + count - 1, count)
  return ms < MAX_WAIT_MS and ms or MAX_WAIT_MS
end

return {
  advance = function(budget, at, now, used, fraction, busyMs)
    local windowMs, count = budget.windowMs, budget.count
    -- Most buckets have drained since their last request, and rounding cannot turn this comparison true.
    if (now - at) * count > (used + 1) * windowMs then
      return 0, 0, 0
    end
    local whole, part = divide(now - at, count, 0, windowMs)
    used, fraction = used - whole, fraction - part
    if fraction < 0 then
      used, fraction = used - 1, fraction + windowMs
    end
    if used < 0 or (used == 0 and fraction == 0) then
      return 0, 0, 0
    end
    return used, fraction, busyMs + now - at
  end,

  waitMs = function(budget, now, amount, used, fraction)
    if amount > budget.maxCost then
      return math.huge
    end
    local level = budget.capacity - amount
    local excess = level > 0 and used - level or used
    return excess < 0 and 0 or drainMs(budget, now, excess, fraction)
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

  keepMs = drainMs,
}
