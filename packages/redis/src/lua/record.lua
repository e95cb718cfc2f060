-- A subject is one string, in one field of a hash that it shares with others: a header, then a record per counter.
--
--   header   1 if any record is wide (byte); until when the hash is sure to last (double)
--   narrow   1 (byte); counter id (4 bytes); time (6 bytes); how long to keep it, three cells (4 bytes each)
--   wide     2 (byte); counter id, time, how long to keep it, five cells (doubles)
--
-- All of it is little-endian. Penalty records and overrides are always wide. An override is under its counter's id,
-- negated, and its first cell is the count.
local pack, unpack, sub, now = struct.pack, struct.unpack, string.sub, request.now
local NARROW, WIDE = 1, 2
local FIRST = 10

-- Where the record at `position` ends; its id, its time and how long to keep it; and its cells.
local function read(subject, position)
  local form, id, at, keepMs, a, b, c, after = unpack('<BII6IIII', subject, position)
  if form == NARROW then
    return after, id, at, keepMs, a, b, c
  end
  return position + 65, unpack('<dddddddd', subject, position + 1)
end

-- Where a counter's record starts and ends, and then, unless it has expired, its time and cells.
-- `guess` is where it was in another subject. Pass one only if both have nothing but narrow records.
local function find(subject, wanted, guess)
  local size = #subject
  if guess and guess < size then
    local id, at, keepMs, a, b, c, after = unpack('<xII6IIII', subject, guess)
    if id == wanted then
      return guess, after, at + keepMs > now and at, a, b, c
    end
  end
  local position = FIRST
  while position < size do
    local after, id, at, keepMs, a, b, c, d, e = read(subject, position)
    if id == wanted then
      return position, after, at + keepMs > now and at, a, b, c, d, e
    end
    position = after
  end
end

return {
  FIRST = FIRST,
  read = read,
  find = find,

  encode = function(id, at, keepMs, a, b, c, d, e)
    c = c or 0
    -- `b` is negative in a log whose newest entry was dated by a clock that is ahead.
    if not d and b >= 0 and at >= 0 and at < 2 ^ 48 and keepMs + a + b + c < 2 ^ 32 then
      return pack('<BII6IIII', NARROW, id, at, keepMs, a, b, c)
    end
    return pack('<Bdddddddd', WIDE, id, at, keepMs, a, b, c, d or 0, e or 0)
  end,

  -- The subject with these records in place of those between `from` and `after`, or else before all the others.
  put = function(subject, records, from, after)
    from, after = from or FIRST, after or FIRST
    return sub(subject, 1, from - 1) .. records .. (after > #subject and '' or sub(subject, after))
  end,
}
