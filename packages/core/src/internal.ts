// For the other Headgate packages, which pin this one's exact version. Nothing here is public.
export { callback, complain, duration, parsed, parseOptions, refined, strict, text } from './config/fields.ts'
export { ruleAsConfig } from './config/schema.ts'
export type { RouteSpec } from './config/settings.ts'
export { show, toError } from './errors.ts'
export type { Framework } from './http/framework.ts'
export { Gate, type Passage } from './http/gate.ts'
export { isPending } from './maybe-async.ts'
export { type Budget, resize } from './meters/budget.ts'
export { blank } from './meters/meter.ts'
export type { Central, Observer } from './store/central.ts'
export { checkedClock } from './store/clock.ts'
export { ReplicatedStore } from './store/replicated.ts'
export {
  correction,
  type Entry,
  isAdmitted,
  isCorrection,
  type Key,
  type Reading,
  type StoreEvent,
  type StoreListener,
  spends,
} from './store/store.ts'
export { MAX_TIMER_MS } from './timers.ts'
