-- Before Redis 7.4 a field cannot expire by itself. So a hash lives as long as its longest-lived subject,
-- and whatever makes it grow or last also clears out a few subjects that have expired.
local SWEPT_PER_WRITE = 4
local MISSING, PERMANENT = -2, -1

local expiry = {}

local function ttlUntil(at)
  return math.max(0, at - request.now) + request.graceMs
end

local function expireAt(key, at)
  if at == math.huge then
    redis.call('PERSIST', key)
  else
    redis.call('PEXPIRE', key, string.format('%.0f', ttlUntil(at)))
  end
end

local function sweep(key, expiryOf)
  local sample = redis.call('HRANDFIELD', key, SWEPT_PER_WRITE, 'WITHVALUES')
  for i = 1, #sample, 2 do
    if expiryOf(sample[i + 1]) <= request.now and not use('ledger').isOpen(sample[i]) then
      redis.call('HDEL', key, sample[i])
    end
  end
end

-- Writes a subject that must now last until `at`.
function expiry.writeLonger(key, field, packed, at, expiryOf)
  local ttl = redis.call('PTTL', key)
  local grew = redis.call('HSET', key, field, packed) == 1
  -- Within the grace, the hash lasts long enough as it is.
  local extended = ttl ~= PERMANENT and ttl < ttlUntil(at) - request.graceMs / 2
  if extended then
    expireAt(key, at)
  end
  if ttl ~= MISSING and (grew or extended or ttl == PERMANENT) then
    sweep(key, expiryOf)
  end
end

-- Something permanent has left the hash. Gives it an expiry again, unless there is more.
function expiry.recompute(key, expiryOf)
  local latest = request.now
  for _, packed in ipairs(redis.call('HVALS', key)) do
    latest = math.max(latest, expiryOf(packed))
  end
  expireAt(key, latest)
end

return expiry
