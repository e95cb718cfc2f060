export { createFetch, type FetchOptions, type Retry } from './fetch.ts'
export { type HeaderSource, parseRateLimit, type RateLimitInfo } from './headers.ts'
export type { SharedLimiter } from './limiter.ts'
export { type ThrottleOptions, throttle } from './throttle.ts'
