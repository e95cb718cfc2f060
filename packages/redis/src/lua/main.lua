-- Runs a batch at most once, and only while its sender is still waiting. request.ts gives the format of ARGV[1].
--
-- KEYS[1] is a lane, which carries one batch at a time and keeps the reply to the latest. The same batch sent again
-- gets that reply. So does an empty one with the same serial, which is how a sender learns whether a batch ran and,
-- if it did not, makes sure that it never will.
--
-- A reply is three little-endian doubles (the serial, Redis's time, the time of the decisions) and then the readings.
local TRY_AGAIN, BROKE_OFF = 0, 0

local bytes, lane = ARGV[1], KEYS[1]
local serial, deadline, now, graceMs, planCount, laneMs, position = struct.unpack('<ddddBs', bytes)

local latest = redis.call('GETRANGE', lane, '0', '7')
if latest ~= '' and struct.unpack('<d', latest) >= serial then
  return redis.call('GET', lane)
end

local time = redis.call('TIME')
local redisNow = time[1] * 1000 + math.floor(time[2] / 1000)
local timely = redisNow <= deadline
-- Without an injected clock, `now` is NaN.
now = now == now and now or redisNow

-- Most decisions differ only in whom they are for, so what they do is sent once, as a plan: a list of entries,
-- each of which is also its budget.
local plans = {}
for number = 1, planCount do
  local size, places, keys, next
  size, places, keys, position = struct.unpack('<HHH', bytes, position)
  for index = size, 1, -1 do
    local op, place, logKey, amount, time, id, windowMs, count, capacity, maxCost, meter, terms, hasCalendar
    op, place, logKey, amount, time, id, windowMs, count, capacity, maxCost, meter, terms, hasCalendar, position =
      struct.unpack('<sHHdddddddssB', bytes, position)
    next = {
      op = op, place = place, logKey = logKey > 0 and logKey, amount = amount, time = time, index = index, next = next,
      id = id, windowMs = windowMs, count = count, capacity = capacity, maxCost = maxCost, meter = meter, terms = terms,
    }
    if hasCalendar == 1 then
      local boundaries = { struct.unpack('<dddd', bytes, position) }
      position, next.boundaries = table.remove(boundaries), boundaries
      timely = timely and boundaries[1] <= now and now < boundaries[4]
    end
  end
  plans[number] = { first = next, size = size, places = places, keys = keys }
end
if not timely then
  return struct.pack('<ddd', TRY_AGAIN, redisNow, now)
end

request = { now = now, graceMs = graceMs, plans = plans, position = position, header = struct.pack('<ddd', serial, redisNow, now) }
local completed, reply = pcall(load, 'driver')
if not completed then
  -- Redis undoes nothing, so the lane must tell which decisions ran before the error.
  redis.call('SET', lane, struct.pack('<ddd', serial, BROKE_OFF, now) .. request.readingsSoFar(), 'PX', laneMs)
  error(reply, 0)
end
redis.call('SET', lane, reply, 'PX', laneMs)
return reply
