-- Runs a batch at most once, and only while its sender is still waiting.
--
-- KEYS[1] is a lane, which carries one batch at a time and keeps the reply to the latest. The same batch sent again
-- gets that reply. So does an empty one with the same serial, which is how a sender learns whether a batch ran and,
-- if it did not, makes sure that it never will.
--
-- A reply is little-endian doubles: the serial, Redis's time, the time of the decisions, and the readings.
local TRY_AGAIN = 0
-- unpack() fails at 8,000 values.
local DOUBLES_PER_PIECE = 4000

local lane = KEYS[1]
local latest = redis.call('GET', lane)
if latest and struct.unpack('<d', latest) >= request.serial then
  return latest
end

local time = redis.call('TIME')
local redisNow = time[1] * 1000 + math.floor(time[2] / 1000)
local now = request.now or redisNow
request.now = now

local timely = redisNow <= request.deadline
for _, budget in ipairs(request.budgets) do
  local boundaries = budget.boundaries
  timely = timely and (not boundaries or (boundaries[1] <= now and now < boundaries[#boundaries]))
end
if not timely then
  return struct.pack('<ddd', TRY_AGAIN, redisNow, now)
end

local numbers = { request.serial, redisNow, now }
use('driver')(numbers)

local reply = ''
for first = 1, #numbers, DOUBLES_PER_PIECE do
  local last = math.min(#numbers, first + DOUBLES_PER_PIECE - 1)
  reply = reply .. struct.pack('<' .. string.rep('d', last - first + 1), unpack(numbers, first, last))
end
redis.call('SET', lane, reply, 'PX', string.format('%d', request.laneMs))
return reply
