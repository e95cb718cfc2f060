export { RateLimit, type RateLimitDecorator } from './decorator.ts'
export { type RateLimitMiddleware, rateLimit } from './middleware.ts'
