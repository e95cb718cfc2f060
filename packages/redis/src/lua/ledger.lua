-- A subject's counters are one MessagePack array, in one field of a hash that it shares with other subjects:
--
--   base time, then for each record: counter id, width, time since base, how long to keep it, `width` cells
--
-- An override is a record whose id is its counter's, negated, and whose one cell is the count.
local now = request.now
-- Expiry is rounded up to this, so that most writes leave the key's own alone.
local GRAIN_MS = 2000

local ledger = {}
local byField, changed = {}, {}

-- When the last record expires, whether any has already, and whether any is an override.
local function survey(cells)
  local base, latest, stale, overridden, i = cells[1], -1 / 0, false, false, 2
  while cells[i] do
    local expiry = base + cells[i + 2] + cells[i + 3]
    if expiry > latest then
      latest = expiry
    end
    stale = stale or expiry <= now
    overridden = overridden or cells[i] < 0
    i = i + 4 + cells[i + 1]
  end
  return latest, stale, overridden
end

-- Reads a subject once per call, so that a later decision sees what an earlier one spent.
function ledger.open(key, field)
  local subject = byField[field]
  if not subject then
    local packed = redis.call('HGET', key, field)
    local cells = packed and cmsgpack.unpack(packed) or { now }
    local expiry, _, overridden = survey(cells)
    subject = { key = key, field = field, cells = cells, expiry = expiry, overridden = overridden, changed = false }
    byField[field] = subject
  end
  return subject
end

function ledger.isOpen(field)
  return byField[field] ~= nil
end

-- Where a counter's record is and, unless it has expired, the time of its state. Its cells start 4 further on.
function ledger.find(cells, id)
  local i = 2
  local found = cells[i]
  while found do
    if found == id then
      local at = cells[1] + cells[i + 2]
      return i, at + cells[i + 3] > now and at
    end
    i = i + 4 + cells[i + 1]
    found = cells[i]
  end
end

-- Files a state in the record at `i`, or else in a new one.
function ledger.write(subject, i, id, meter, state, keepMs)
  local cells = subject.cells
  if not i then
    if keepMs == 0 then
      return
    end
    i = #cells + 1
    cells[i] = id
    cells[i + 1] = meter.width
  end
  cells[i + 2] = (keepMs > 0 and state.at or now) - cells[1]
  cells[i + 3] = keepMs
  meter.pack(state, cells, i + 4)
  if not subject.changed then
    subject.changed = true
    changed[#changed + 1] = subject
  end
end

local function withoutStale(cells)
  local kept, i = { now }, 2
  while cells[i] do
    local at, size = cells[1] + cells[i + 2], 4 + cells[i + 1]
    if at + cells[i + 3] > now then
      local start = #kept + 1
      for offset = 0, size - 1 do
        kept[start + offset] = cells[i + offset]
      end
      kept[start + 2] = at - now
    end
    i = i + size
  end
  return kept
end

local function rounded(expiry)
  return math.ceil(expiry / GRAIN_MS) * GRAIN_MS
end

local function expiryOf(packed)
  return rounded((survey(cmsgpack.unpack(packed))))
end

-- Writes what changed. A hash always expires no sooner than the rounded expiry of each subject in it.
function ledger.save()
  for i = 1, #changed do
    local subject = changed[i]
    local key, field, cells, before = subject.key, subject.field, subject.cells, subject.expiry
    local expiry, stale = survey(cells)
    if expiry <= now then
      redis.call('HDEL', key, field)
    else
      local packed = cmsgpack.pack(stale and withoutStale(cells) or cells)
      if expiry > before and rounded(expiry) > rounded(before) then
        use('expiry').writeLonger(key, field, packed, rounded(expiry), expiryOf)
      else
        redis.call('HSET', key, field, packed)
      end
    end
    if before == 1 / 0 and expiry < before then
      use('expiry').recompute(key, expiryOf)
    end
  end
end

return ledger
