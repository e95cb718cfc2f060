-- Writes a subject that has gained or lost a record, or must last longer than its hash is sure to.
--
-- Before Redis 7.4 a field cannot expire by itself. So a hash lives as long as its longest-lived subject,
-- and whatever makes it grow or last also clears out a few subjects that have expired.
local now, graceMs = request.now, request.graceMs
-- Expiry is rounded up to this, so that a busy subject seldom comes here.
local GRAIN_MS = 10000
local SWEPT_PER_WRITE = '3'
local PENALTY_WIDTH = 5
local MISSING, PERMANENT = -2, -1

-- The subject without its expired records. Nothing if that leaves none.
local function tidied(subject)
  local kept, latest, i = { now, 0, 0 }, now, 4
  while subject[i] do
    local at, size = subject[1] + subject[i + 2], 4 + subject[i + 1]
    local expiry = at + subject[i + 3]
    if expiry > now then
      local start = #kept + 1
      for offset = 0, size - 1 do
        kept[start + offset] = subject[i + offset]
      end
      kept[start + 2] = at - now
      kept[3] = (subject[i] < 0 or subject[i + 1] == PENALTY_WIDTH) and 1 or kept[3]
      latest = expiry > latest and expiry or latest
    end
    i = i + size
  end
  kept[2] = math.ceil(latest / GRAIN_MS) * GRAIN_MS - now
  return kept[4] and kept
end

local function expiryOf(packed)
  local subject = cmsgpack.unpack(packed)
  return subject[1] + subject[2]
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

local function write(key, field, subject)
  local ttl = redis.call('PTTL', key)
  local grew = redis.call('HSET', key, field, cmsgpack.pack(subject)) == 1
  -- With half the grace left, the hash lasts long enough as it is.
  local extended = ttl ~= PERMANENT and ttl < subject[2] + graceMs / 2
  if extended then
    keep(key, subject[2])
  end
  if ttl ~= MISSING and (grew or extended or ttl == PERMANENT) then
    sweep(key)
  end
end

return function(key, field, before)
  local subject = tidied(before)
  if subject then
    write(key, field, subject)
  else
    redis.call('HDEL', key, field)
  end

  -- Something permanent has left the hash, which gets an expiry again unless there is more.
  if before[2] == math.huge and not (subject and subject[2] == math.huge) then
    local latest = now
    for _, packed in ipairs(redis.call('HVALS', key)) do
      latest = math.max(latest, expiryOf(packed))
    end
    keep(key, latest - now)
  end
end
