local MAX_USED = use('arithmetic').MAX_USED
local log = use('log')

local function keepMs(state, budget)
  return state.used > 0 and budget.windowMs - state.idleMs or 0
end

return {
  width = 2,

  unpack = function(state, cells, i)
    state.used, state.idleMs = cells[i], cells[i + 1]
  end,

  pack = function(state, cells, i)
    cells[i] = state.used
    cells[i + 1] = state.idleMs
  end,

  advance = function(state, budget, now)
    local oldestAt = state.used > 0 and log.timeAt(state.log, 0)
    if not oldestAt then
      state.used = 0
    elseif oldestAt <= now - budget.windowMs then
      state.used = state.used - log.dropUntil(state.log, now - budget.windowMs)
    end
    state.at, state.idleMs = now, state.used > 0 and state.idleMs + now - state.at or 0
  end,

  waitMs = function(state, budget, amount)
    if amount > budget.capacity then
      return math.huge
    end
    local excess = state.used + amount - budget.capacity
    return excess > 0 and log.timeCovering(state.log, excess) + budget.windowMs - state.at or 0
  end,

  add = function(state, budget, amount, at)
    local added = math.min(amount, MAX_USED - state.used)
    if added == 0 or at <= state.at - budget.windowMs then
      return
    end
    -- The set outlives its record by a little.
    if state.used == 0 then
      log.empty(state.log)
    end
    state.idleMs = state.used > 0 and math.min(state.idleMs, state.at - at) or state.at - at
    state.used = state.used + log.adjust(state.log, added, at)
    log.keep(state.log, state.at + keepMs(state, budget) - request.now + request.graceMs)
  end,

  remove = function(state, _, amount, at)
    if state.used > 0 then
      state.used = state.used + log.adjust(state.log, -amount, at)
      state.idleMs = state.used > 0 and state.at - (log.timeAt(state.log, -1) or state.at) or 0
    end
  end,

  keepMs = keepMs,

  clear = function(state)
    log.empty(state.log)
    state.used, state.idleMs = 0, 0
  end,
}
