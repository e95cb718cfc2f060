-- A subject is one MessagePack array, in one field of a hash that it shares with others. Times count from `base`.
--
--   base, how long the hash is sure to last, 1 if there is an override or a penalty record,
--   then for each record: counter id, width, the time of its state, how long to keep it, and `width` cells
--
-- An override is a record under its counter's id, negated. Its one cell is the count.
local now, call, decode, encode = request.now, redis.call, cmsgpack.unpack, cmsgpack.pack

-- For each subject that has changed, whether it needs `upkeep`.
local changes = {}

return {
  read = function(key, field)
    local packed = call('HGET', key, field)
    return packed and decode(packed) or { now, 0, 0 }
  end,

  -- Where a counter's record is and, unless it has expired, the time of its state.
  find = function(subject, id)
    local i, found = 4, subject[4]
    while found ~= id do
      if not found then
        return
      end
      i = i + 4 + subject[i + 1]
      found = subject[i]
    end
    local at = subject[1] + subject[i + 2]
    return i, at + subject[i + 3] > now and at
  end,

  -- Files a state in the record at `i`, or in a new one.
  file = function(subject, i, id, at, keepMs, a, b, c, d, e)
    local isNew = not i
    if isNew then
      i = #subject + 1
      subject[i] = id
      subject[i + 1] = e and 5 or c and 3 or b and 2 or 1
    end
    at = (keepMs > 0 and at or now) - subject[1]
    subject[i + 2] = at
    subject[i + 3] = keepMs
    subject[i + 4] = a
    if b then
      subject[i + 5] = b
      if c then
        subject[i + 6] = c
        if e then
          subject[i + 7] = d
          subject[i + 8] = e
        end
      end
    end
    -- Overrides and penalty records are the ones that may have been permanent.
    local needsUpkeep = isNew or keepMs == 0 or at + keepMs > subject[2] or e or not b
    changes[subject] = needsUpkeep or changes[subject] or false
  end,

  write = function(key, field, subject)
    local needsUpkeep = changes[subject]
    if needsUpkeep then
      use('upkeep')(key, field, subject)
    elseif needsUpkeep == false then
      call('HSET', key, field, encode(subject))
    end
  end,
}
