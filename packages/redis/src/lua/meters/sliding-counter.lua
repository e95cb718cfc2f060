local arithmetic = use('arithmetic')
local divide, MAX_USED = arithmetic.divide, arithmetic.MAX_USED

local function leftMs(state, budget)
  return budget.windowMs - state.at % budget.windowMs
end

local function adjust(state, budget, change, at)
  local start = state.at - state.at % budget.windowMs
  if at < start - budget.windowMs then
    return
  end
  local window = at < start and 'previous' or 'current'
  state[window] = math.min(MAX_USED, math.max(0, state[window] + change))
end

return {
  width = 2,

  unpack = function(state, cells, i)
    state.current, state.previous = cells[i], cells[i + 1]
  end,

  pack = function(state, cells, i)
    cells[i] = state.current
    cells[i + 1] = state.previous
  end,

  advance = function(state, budget, now)
    local windowMs = budget.windowMs
    local movedMs = (now - now % windowMs) - (state.at - state.at % windowMs)
    state.at = now
    if movedMs ~= 0 then
      state.previous, state.current = movedMs == windowMs and state.current or 0, 0
    end
  end,

  waitMs = function(state, budget, amount)
    local capacity, windowMs = budget.capacity, budget.windowMs
    if amount > capacity then
      return math.huge
    end
    local room = capacity - amount - state.current
    if room >= state.previous then
      return 0
    end
    if room >= 0 then
      return math.max(0, leftMs(state, budget) - divide(room, windowMs, 0, state.previous))
    end
    return leftMs(state, budget) + windowMs - divide(capacity - amount, windowMs, 0, state.current)
  end,

  add = adjust,

  remove = function(state, budget, amount, at)
    adjust(state, budget, -amount, at)
  end,

  keepMs = function(state, budget)
    if state.current > 0 then
      return leftMs(state, budget) + budget.windowMs
    end
    return state.previous > 0 and leftMs(state, budget) or 0
  end,
}
