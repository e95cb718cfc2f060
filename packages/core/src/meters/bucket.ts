import { MAX_USED, MAX_WAIT_MS, quotient, remainder } from './arithmetic.ts'
import type { Budget } from './budget.ts'
import { cell, type Meter, type State } from './meter.ts'

/** Holds `used + fraction / windowMs` units, so draining never rounds and the unit does not depend on the count. */
interface Bucket extends State {
  used: number
  fraction: number
  /** How long since the bucket was last empty. What was spent before then has drained. */
  busyMs: number
}

/** Milliseconds until the bucket holds no more than `level`. */
function drainMs({ used, fraction }: Bucket, { windowMs, count }: Budget, level: number): number {
  if (used < level || (used === level && fraction === 0)) return 0
  if (count === 0) return windowMs
  return Math.min(MAX_WAIT_MS, quotient(used - level, windowMs, fraction + count - 1, count))
}

function empty(state: Bucket): void {
  state.used = 0
  state.fraction = 0
  state.busyMs = 0
}

/** The token bucket and the leaky bucket: one level that drains steadily. The leaky one also holds requests. */
export const bucket: Meter<Bucket> = {
  name: 'bucket',
  width: 3,

  unpack: (cells, i, at) => ({ at, used: cell(cells, i), fraction: cell(cells, i + 1), busyMs: cell(cells, i + 2) }),
  pack(state, cells, i) {
    cells[i] = state.used
    cells[i + 1] = state.fraction
    cells[i + 2] = state.busyMs
  },

  advance(state, { count, windowMs }, now) {
    const elapsedMs = now - state.at
    if (elapsedMs === 0) return
    state.at = now
    state.busyMs += elapsedMs
    state.used -= quotient(elapsedMs, count, 0, windowMs)
    state.fraction -= remainder(elapsedMs, count, windowMs)
    if (state.fraction < 0) {
      state.used -= 1
      state.fraction += windowMs
    }
    if (state.used < 0 || (state.used === 0 && state.fraction === 0)) empty(state)
  },

  waitMs(state, budget, amount) {
    if (amount > budget.maxCost) return Infinity
    // A cost beyond the capacity waits for an untouched bucket, and leaves debt.
    return drainMs(state, budget, Math.max(0, budget.capacity - amount))
  },

  add(state, _budget, amount, at) {
    state.used = Math.min(MAX_USED, state.used + amount)
    state.busyMs = Math.max(state.busyMs, state.at - at)
  },

  remove(state, _budget, amount, at) {
    if (at < state.at - state.busyMs) return
    state.used -= amount
    if (state.used < 0) empty(state)
  },

  remaining: (state, budget) => budget.capacity - state.used - (state.fraction > 0 ? 1 : 0),
  resetMs: (state, budget) => drainMs(state, budget, 0),
  keepMs: (state, budget) => drainMs(state, budget, 0),
  periodOf: () => 0,
}

/** How long a request that has just put `amount` into a leaky bucket waits for those ahead of it. */
export function holdMs(state: State, budget: Budget, amount: number): number {
  return amount === 0 ? 0 : drainMs(state as Bucket, budget, amount)
}
