local arithmetic = use('arithmetic')
local divide, MAX_USED = arithmetic.divide, arithmetic.MAX_USED

local function leftMs(budget, now)
  return budget.windowMs - now % budget.windowMs
end

local function adjust(budget, now, change, at, current, previous)
  local start = now - now % budget.windowMs
  if at >= start then
    return math.min(MAX_USED, math.max(0, current + change)), previous
  elseif at >= start - budget.windowMs then
    return current, math.min(MAX_USED, math.max(0, previous + change))
  end
  return current, previous
end

return {
  advance = function(budget, at, now, current, previous)
    local windowMs = budget.windowMs
    local movedMs = (now - now % windowMs) - (at - at % windowMs)
    if movedMs == 0 then
      return current, previous
    end
    return 0, movedMs == windowMs and current or 0
  end,

  waitMs = function(budget, now, amount, current, previous)
    local capacity, windowMs = budget.capacity, budget.windowMs
    if amount > capacity then
      return math.huge
    end
    local room = capacity - amount - current
    if room >= previous then
      return 0
    elseif room >= 0 then
      return math.max(0, leftMs(budget, now) - divide(room, windowMs, 0, previous))
    end
    return leftMs(budget, now) + windowMs - divide(capacity - amount, windowMs, 0, current)
  end,

  add = adjust,

  remove = function(budget, now, amount, at, current, previous)
    return adjust(budget, now, -amount, at, current, previous)
  end,

  keepMs = function(budget, now, current, previous)
    if current > 0 then
      return leftMs(budget, now) + budget.windowMs
    end
    return previous > 0 and leftMs(budget, now) or 0
  end,
}
