local MAX_USED = use('arithmetic').MAX_USED

-- Lua knows no time zones, so a calendar comes as the boundaries of the periods around now.
local function endOf(budget, at)
  local boundaries = budget.boundaries
  if not boundaries then
    return at - at % budget.windowMs + budget.windowMs
  end
  for i = at < boundaries[2] and 1 or 3, 4 do
    if at < boundaries[i] then
      return boundaries[i]
    end
  end
end

local function adjust(budget, now, change, at, used, granted, leftMs)
  if at >= now or endOf(budget, at) == now + leftMs then
    used = used + change
  end
  return used < 0 and 0 or used < MAX_USED and used or MAX_USED, granted, leftMs
end

return {
  advance = function(budget, at, now, used, granted, leftMs)
    -- A state from before the clock was set back may lie beyond the boundaries.
    local nowLeftMs = (endOf(budget, now) or at + leftMs) - now
    if now >= at + leftMs then
      return 0, 0, nowLeftMs
    end
    return used, granted, nowLeftMs
  end,

  waitMs = function(budget, _, amount, used, granted, leftMs)
    if used + amount <= budget.capacity + granted then
      return 0
    end
    return amount > budget.capacity and math.huge or leftMs
  end,

  add = adjust,

  remove = function(budget, now, amount, at, used, granted, leftMs)
    return adjust(budget, now, -amount, at, used, granted, leftMs)
  end,

  keepMs = function(_, _, used, granted, leftMs)
    return (used > 0 or granted > 0) and leftMs or 0
  end,

  clear = function(_, _, granted, leftMs)
    return 0, granted, leftMs
  end,

  grant = function(amount, used, granted, leftMs)
    return used, math.min(MAX_USED, granted + amount), leftMs
  end,
}
