export { configSchema, defineConfig } from './config/schema.ts'
export type {
  Algorithm,
  Config,
  ConfigInput,
  Duration,
  HeaderFormat,
  Identify,
  Limit,
  Limits,
  Penalty,
  Rate,
  Rule,
} from './config/types.ts'
export { type ConfigDescription, describeConfig } from './describe/description.ts'
export type { ExplainOptions, Explanation, LimitDescription } from './describe/explain.ts'
export { type SimulatedRequest, type SimulatedResult, type Simulation, simulate } from './describe/simulation.ts'
export { type ErrorCode, HeadgateError, type Problem } from './errors.ts'
export { RateLimitError } from './http/refusal.ts'
export type { Caller, CallerInput } from './identity/caller.ts'
export type { Decision, LimitStatus, Outcome } from './limiter/decision.ts'
export type { DecisionEvent, LimiterEvents } from './limiter/events.ts'
export {
  type AcquireOptions,
  type ConsumeOptions,
  createLimiter,
  type Limiter,
  type StoreStatus,
  type TermOptions,
} from './limiter/limiter.ts'
export { type MemoryStoreOptions, memoryStore } from './store/memory.ts'
export type { Store } from './store/store.ts'
export { type SyncedStoreOptions, syncedStore } from './store/synced.ts'
