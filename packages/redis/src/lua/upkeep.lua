-- Writes a subject that has gained or lost a record, has a wide one, or must last longer than its hash is sure to.
--
-- Before Redis 7.4 a field cannot expire by itself. So a hash lives as long as its longest-lived subject,
-- and whatever makes it grow or last also clears out a few subjects that have expired.
local record = use('record')
local now, graceMs = request.now, request.graceMs
-- Expiry is rounded up to this, so that a busy subject seldom comes here.
local GRAIN_MS = 10000
local SWEPT_PER_WRITE = '3'
local MISSING, PERMANENT = -2, -1

-- The subject without its expired records, and until when it must last. Nothing if that leaves none.
local function tidied(subject)
  -- Records are copied a stretch at a time, or a subject with many would take quadratic time.
  local kept, hasWide, latest, stretch, position = '', 0, now, record.FIRST, record.FIRST
  while position < #subject do
    local after, _, at, keepMs, _, _, _, wide = record.read(subject, position)
    if at + keepMs > now then
      hasWide, latest = wide and 1 or hasWide, math.max(latest, at + keepMs)
    else
      kept, stretch = kept .. string.sub(subject, stretch, position - 1), after
    end
    position = after
  end
  if latest > now then
    local lastsUntil = math.ceil(latest / GRAIN_MS) * GRAIN_MS
    return struct.pack('<Bd', hasWide, lastsUntil) .. kept .. string.sub(subject, stretch), lastsUntil
  end
end

local function expiryOf(subject)
  return (struct.unpack('<d', subject, 2))
end

local function keep(key, ms)
  if ms == math.huge then
    redis.call('PERSIST', key)
  else
    redis.call('PEXPIRE', key, string.format('%d', ms + graceMs))
  end
end

local function sweep(key)
  local sample = redis.call('HRANDFIELD', key, SWEPT_PER_WRITE, 'WITHVALUES')
  for i = 1, #sample, 2 do
    if expiryOf(sample[i + 1]) <= now then
      redis.call('HDEL', key, sample[i])
    end
  end
end

local function write(key, field, subject, ms)
  local ttl = redis.call('PTTL', key)
  local grew = redis.call('HSET', key, field, subject) == 1
  -- With half the grace left, the hash lasts long enough as it is.
  local extended = ttl ~= PERMANENT and ttl < ms + graceMs / 2
  if extended then
    keep(key, ms)
  end
  if ttl ~= MISSING and (grew or extended or ttl == PERMANENT) then
    sweep(key)
  end
end

return function(key, field, before)
  local subject, lastsUntil = tidied(before)
  if subject then
    write(key, field, subject, lastsUntil - now)
  else
    redis.call('HDEL', key, field)
  end

  -- Something permanent has left the hash, which gets an expiry again unless there is more.
  if expiryOf(before) == math.huge and lastsUntil ~= math.huge then
    local latest = now
    for _, other in ipairs(redis.call('HVALS', key)) do
      latest = math.max(latest, expiryOf(other))
    end
    keep(key, latest - now)
  end
end
