local function offend(state, terms)
  state.strikes, state.strikesLeftMs = 0, 0
  state.offences = state.offences + 1
  state.banned = state.offences >= terms.banAfter
  local blockMs = math.floor(terms.blockMs * terms.factor ^ (state.offences - 1) + 0.5)
  state.blockLeftMs = state.banned and terms.banMs or math.min(terms.maxBlockMs, blockMs)
end

return {
  width = 5,

  unpack = function(state, cells, i)
    state.strikes, state.strikesLeftMs, state.offences = cells[i], cells[i + 1], cells[i + 2]
    state.blockLeftMs, state.banned = cells[i + 3], cells[i + 4] == 1
  end,

  pack = function(state, cells, i)
    cells[i] = state.strikes
    cells[i + 1] = state.strikesLeftMs
    cells[i + 2] = state.offences
    cells[i + 3] = state.blockLeftMs
    cells[i + 4] = state.banned and 1 or 0
  end,

  advance = function(state, _, now)
    local elapsedMs = now - state.at
    state.at = now
    state.strikesLeftMs = math.max(0, state.strikesLeftMs - elapsedMs)
    state.blockLeftMs = math.max(0, state.blockLeftMs - elapsedMs)
    if state.strikesLeftMs == 0 then
      state.strikes = 0
    end
    if state.blockLeftMs == 0 then
      state.banned = false
    end
  end,

  waitMs = function(state)
    return state.blockLeftMs
  end,

  add = function(state, budget)
    if state.blockLeftMs > 0 then
      return
    end
    local terms = budget.escalation
    if state.strikes == 0 then
      state.strikesLeftMs = terms.withinMs
    end
    state.strikes = state.strikes + 1
    if state.strikes >= terms.after then
      offend(state, terms)
    end
  end,

  remove = function() end,

  keepMs = function(state, budget)
    local quietMs = state.offences > 0 and budget.escalation and budget.escalation.forgetMs or 0
    return state.blockLeftMs + math.max(quietMs, state.strikesLeftMs)
  end,

  ban = function(state, forMs)
    state.blockLeftMs, state.banned = forMs, true
  end,
}
