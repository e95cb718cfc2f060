-- Amounts by the millisecond at which they were spent: a sorted set of "time:amount", scored by time.
local PAGE = 64

local log = {}

local function whole(number)
  return string.format('%d', number)
end

local function parse(member)
  local at, amount = string.match(member, '(.*):(.*)')
  return tonumber(at), tonumber(amount)
end

-- The time of the entry at a rank, such as 0 for the oldest and -1 for the newest. Nothing if the log is empty.
function log.timeAt(key, rank)
  local member = redis.call('ZRANGE', key, rank, rank)[1]
  return member and (parse(member))
end

-- Adds an entry that is newer than all the others, and keeps the set until `expiry`.
function log.append(key, amount, at, expiry)
  local score = whole(at)
  redis.call('ZADD', key, score, score .. ':' .. whole(amount))
  redis.call('PEXPIRE', key, whole(expiry - request.now + request.graceMs))
end

-- Changes the amount at `at`, not below zero. Returns the change that it made.
function log.adjust(key, change, at)
  local score = whole(at)
  local member = redis.call('ZRANGEBYSCORE', key, score, score)[1]
  local held = member and select(2, parse(member)) or 0
  local amount = math.max(0, held + change)
  if amount == held then
    return 0
  end
  -- In this order, so that the set is never empty in between, which would lose its expiry.
  if amount > 0 then
    redis.call('ZADD', key, score, score .. ':' .. whole(amount))
  end
  if member then
    redis.call('ZREM', key, member)
  end
  return amount - held
end

-- Returns the amount that left.
function log.dropUntil(key, at)
  local dropped = 0
  for _, member in ipairs(redis.call('ZRANGEBYSCORE', key, '-inf', whole(at))) do
    dropped = dropped + select(2, parse(member))
  end
  redis.call('ZREMRANGEBYSCORE', key, '-inf', whole(at))
  return dropped
end

-- The time of the entry with which the oldest entries add up to `amount`.
function log.timeCovering(key, amount)
  local first, size, at = 0, math.min(amount, PAGE), nil
  repeat
    local members = redis.call('ZRANGE', key, first, first + size - 1)
    for _, member in ipairs(members) do
      local held
      at, held = parse(member)
      amount = amount - held
      if amount <= 0 then
        return at
      end
    end
    first = first + size
  until #members < size
  return at
end

-- Asks first: once a script has deleted something, Redis lets it write past maxmemory.
function log.empty(key)
  if redis.call('EXISTS', key) == 1 then
    redis.call('UNLINK', key)
  end
end

return log
