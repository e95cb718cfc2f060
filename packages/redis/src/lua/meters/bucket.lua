local arithmetic = use('arithmetic')
local divide, MAX_USED, MAX_WAIT_MS = arithmetic.divide, arithmetic.MAX_USED, arithmetic.MAX_WAIT_MS

local function drainMs(state, budget, level)
  local excess, fraction, count = state.used - level, state.fraction, budget.count
  if excess < 0 or (excess == 0 and fraction == 0) then
    return 0
  end
  if count == 0 then
    return budget.windowMs
  end
  local ms = divide(excess, budget.windowMs, fraction + count - 1, count)
  return ms < MAX_WAIT_MS and ms or MAX_WAIT_MS
end

return {
  width = 3,

  unpack = function(state, cells, i)
    state.used, state.fraction, state.busyMs = cells[i], cells[i + 1], cells[i + 2]
  end,

  pack = function(state, cells, i)
    cells[i] = state.used
    cells[i + 1] = state.fraction
    cells[i + 2] = state.busyMs
  end,

  advance = function(state, budget, now)
    local elapsedMs = now - state.at
    if elapsedMs == 0 then
      return
    end
    local whole, part = divide(elapsedMs, budget.count, 0, budget.windowMs)
    local used, fraction = state.used - whole, state.fraction - part
    if fraction < 0 then
      used, fraction = used - 1, fraction + budget.windowMs
    end
    if used < 0 or (used == 0 and fraction == 0) then
      state.at, state.used, state.fraction, state.busyMs = now, 0, 0, 0
    else
      state.at, state.used, state.fraction, state.busyMs = now, used, fraction, state.busyMs + elapsedMs
    end
  end,

  waitMs = function(state, budget, amount)
    if amount > budget.maxCost then
      return math.huge
    end
    local level = budget.capacity - amount
    return drainMs(state, budget, level > 0 and level or 0)
  end,

  add = function(state, _, amount, at)
    local used, ageMs = state.used + amount, state.at - at
    state.used = used < MAX_USED and used or MAX_USED
    if ageMs > state.busyMs then
      state.busyMs = ageMs
    end
  end,

  remove = function(state, _, amount, at)
    if at < state.at - state.busyMs then
      return
    end
    state.used = state.used - amount
    if state.used < 0 then
      state.used, state.fraction, state.busyMs = 0, 0, 0
    end
  end,

  keepMs = function(state, budget)
    return drainMs(state, budget, 0)
  end,
}
