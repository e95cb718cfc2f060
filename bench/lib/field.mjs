export const PEER_NAMES = [
  'express-rate-limit',
  'rate-limiter-flexible',
  '@fastify/rate-limit',
  'koa-ratelimit',
  'hitlimit',
]

// Large enough that nothing is refused.
const MINUTE = { count: 100_000, windowMs: 60_000 }
const HOUR = { count: 1_000_000, windowMs: 3_600_000 }
const DAY = { count: 10_000_000, windowMs: 86_400_000 }

export const ONE_LIMIT = [HOUR]
export const THREE_LIMITS = [HOUR, MINUTE, DAY]
