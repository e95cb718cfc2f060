local MAX_USED = use('arithmetic').MAX_USED

-- Lua knows no time zones, so a calendar comes as the boundaries of the periods around now.
local function endOf(budget, at)
  local boundaries = budget.boundaries
  if not boundaries then
    return at - at % budget.windowMs + budget.windowMs
  end
  for i = 1, #boundaries do
    if at < boundaries[i] then
      return boundaries[i]
    end
  end
end

local function isCurrent(state, budget, at)
  return at >= state.at or endOf(budget, at) == state.at + state.leftMs
end

return {
  width = 3,

  unpack = function(state, cells, i)
    state.used, state.granted, state.leftMs = cells[i], cells[i + 1], cells[i + 2]
  end,

  pack = function(state, cells, i)
    cells[i] = state.used
    cells[i + 1] = state.granted
    cells[i + 2] = state.leftMs
  end,

  advance = function(state, budget, now)
    local endsAt = state.at + state.leftMs
    if now >= endsAt then
      state.used, state.granted = 0, 0
    end
    -- A state from before the clock was set back may lie beyond the boundaries.
    state.at, state.leftMs = now, (endOf(budget, now) or endsAt) - now
  end,

  waitMs = function(state, budget, amount)
    if state.used + amount <= budget.capacity + state.granted then
      return 0
    end
    return amount > budget.capacity and math.huge or state.leftMs
  end,

  add = function(state, budget, amount, at)
    if isCurrent(state, budget, at) then
      local used = state.used + amount
      state.used = used < MAX_USED and used or MAX_USED
    end
  end,

  remove = function(state, budget, amount, at)
    if isCurrent(state, budget, at) then
      state.used = math.max(0, state.used - amount)
    end
  end,

  keepMs = function(state)
    return (state.used > 0 or state.granted > 0) and state.leftMs or 0
  end,

  clear = function(state)
    state.used = 0
  end,

  grant = function(state, amount)
    state.granted = math.min(MAX_USED, state.granted + amount)
  end,
}
