-- The subjects of the decision in hand, from reading them to writing them back.
--
-- A subject is `plain` while all of its records are narrow and none has come, gone or outgrown its hash's expiry.
-- Then it is written as it is. Any other change goes through `upkeep`.
local record = use('record')
local put, call, unpack = record.put, redis.call, struct.unpack

local NARROW_SIZE = 27
local NO_SUBJECT = '\0\0\0\0\0\0\0\0\0'

-- By place. Each decision uses the same tables again.
local subjects = {}

-- A decision mostly rewrites neighbours, last first. They are gathered in a `run`, and go into the bytes in one piece.
local function settle(subject)
  if subject.run then
    subject.bytes, subject.run = put(subject.bytes, subject.run, subject.runFrom, subject.runAfter), false
  end
end

return {
  subjects = subjects,
  settle = settle,

  open = function(place, key, field)
    local subject, bytes = subjects[place], call('HGET', key, field) or NO_SUBJECT
    local hasWide, lastsUntil = unpack('<Bd', bytes)
    if not subject then
      subject = { key = 0, field = 0, bytes = 0, plain = 0, lastsUntil = 0, changed = 0, run = false, runFrom = 0, runAfter = 0 }
      subjects[place] = subject
    end
    subject.key, subject.field, subject.bytes = key, field, bytes
    subject.plain, subject.lastsUntil, subject.changed = hasWide == 0, lastsUntil, false
  end,

  -- Replaces a counter's record, which was between `from` and `after` if there was one. Empty bytes remove it.
  file = function(subject, id, bytes, expiry, from, after)
    subject.changed = true
    if not (subject.plain and from and #bytes == NARROW_SIZE and expiry <= subject.lastsUntil) then
      settle(subject)
      subject.bytes, subject.plain = put(subject.bytes, bytes, record.find(subject.bytes, id)), false
    elseif subject.run and subject.runFrom == after then
      subject.run, subject.runFrom = bytes .. subject.run, from
    else
      if subject.run then
        settle(subject)
      end
      subject.run, subject.runFrom, subject.runAfter = bytes, from, after
    end
  end,

  close = function(subject)
    if not subject.changed then
      return
    end
    settle(subject)
    if subject.plain then
      call('HSET', subject.key, subject.field, subject.bytes)
    else
      use('upkeep')(subject.key, subject.field, subject.bytes)
    end
  end,
}
