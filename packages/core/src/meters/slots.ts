import type { Meter } from './meter.ts'
import { type Logged, slidingLog } from './sliding-log.ts'

/** No one knows when a request will end, so this is advice and not a promise. */
const RETRY_MS = 1000

/**
 * Requests in flight: a log whose window is the lease. A request takes its own entry out when it ends,
 * and the entries of a dead process leave as any others do.
 */
export const slots: Meter<Logged> = {
  ...slidingLog,
  name: 'slots',
  waitMs(state, { capacity }, amount) {
    if (amount > capacity) return Infinity
    return state.used + amount > capacity ? RETRY_MS : 0
  },
  resetMs: (state) => (state.used > 0 ? RETRY_MS : 0),
}
