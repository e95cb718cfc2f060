local function offend(terms, offences)
  if offences >= terms.banAfter then
    return 0, 0, offences, terms.banMs, 1
  end
  return 0, 0, offences, math.min(terms.maxBlockMs, math.floor(terms.blockMs * terms.factor ^ (offences - 1) + 0.5)), 0
end

local function escalationOf(budget)
  return cjson.decode(budget.terms).escalation
end

return {
  advance = function(_, at, now, strikes, strikesLeftMs, offences, blockLeftMs, banned)
    strikesLeftMs, blockLeftMs = math.max(0, strikesLeftMs - (now - at)), math.max(0, blockLeftMs - (now - at))
    return strikesLeftMs > 0 and strikes or 0, strikesLeftMs, offences, blockLeftMs, blockLeftMs > 0 and banned or 0
  end,

  waitMs = function(_, _, _, _, _, _, blockLeftMs)
    return blockLeftMs
  end,

  add = function(budget, _, _, _, strikes, strikesLeftMs, offences, blockLeftMs, banned)
    if blockLeftMs > 0 then
      return strikes, strikesLeftMs, offences, blockLeftMs, banned
    end
    local terms = escalationOf(budget)
    if strikes + 1 >= terms.after then
      return offend(terms, offences + 1)
    end
    return strikes + 1, strikes == 0 and terms.withinMs or strikesLeftMs, offences, 0, 0
  end,

  keepMs = function(budget, _, _, strikesLeftMs, offences, blockLeftMs)
    local terms = offences > 0 and escalationOf(budget)
    return blockLeftMs + math.max(terms and terms.forgetMs or 0, strikesLeftMs)
  end,

  ban = function(forMs, strikes, strikesLeftMs, offences)
    return strikes, strikesLeftMs, offences, forMs, 1
  end,
}
