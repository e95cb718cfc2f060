-- The entries themselves are in the sorted set at `budget.log`.
local MAX_USED = use('arithmetic').MAX_USED
local log = use('log')

return {
  advance = function(budget, at, now, used, idleMs)
    local oldestAt = used > 0 and log.timeAt(budget.log, 0)
    if not oldestAt then
      return 0, 0
    elseif oldestAt <= now - budget.windowMs then
      used = used - log.dropUntil(budget.log, now - budget.windowMs)
    end
    return used, used > 0 and idleMs + now - at or 0
  end,

  waitMs = function(budget, now, amount, used)
    if amount > budget.capacity then
      return math.huge
    end
    local excess = used + amount - budget.capacity
    return excess > 0 and log.timeCovering(budget.log, excess) + budget.windowMs - now or 0
  end,

  add = function(budget, now, amount, at, used, idleMs)
    local added = math.min(amount, MAX_USED - used)
    if added == 0 or at <= now - budget.windowMs then
      return used, idleMs
    end
    -- The set outlives its record by a little.
    if used == 0 then
      log.empty(budget.log)
    end
    if used == 0 or now - at < idleMs then
      idleMs = now - at
      log.append(budget.log, added, at, at + budget.windowMs)
    else
      log.adjust(budget.log, added, at)
    end
    return used + added, idleMs
  end,

  remove = function(budget, now, amount, at, used)
    used = used > 0 and used + log.adjust(budget.log, -amount, at) or 0
    return used, used > 0 and now - (log.timeAt(budget.log, -1) or now) or 0
  end,

  keepMs = function(budget, _, used, idleMs)
    return used > 0 and budget.windowMs - idleMs or 0
  end,

  clear = function(budget)
    log.empty(budget.log)
    return 0, 0
  end,
}
