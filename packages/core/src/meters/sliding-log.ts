import { MAX_USED } from './arithmetic.ts'
import type { Budget } from './budget.ts'
import { Log } from './log.ts'
import { cell, type Meter, type State } from './meter.ts'

export interface Logged extends State {
  used: number
  /** The age of the newest entry. */
  idleMs: number
  log: Log
}

/** Copies out what a reading needs, since later requests change the log itself. */
function summarize(state: Logged): void {
  state.used = state.log.total
  state.idleMs = state.used > 0 ? state.at - state.log.newestAt : 0
}

const resetMs = (state: Logged, budget: Budget): number => (state.used > 0 ? budget.windowMs - state.idleMs : 0)

export const slidingLog: Meter<Logged> = {
  name: 'sliding-log',
  width: 2,

  unpack(cells, i, at, log) {
    const used = cell(cells, i)
    const idleMs = cell(cells, i + 1)
    return { at, used, idleMs, log: log ?? Log.summary(used, at - idleMs) }
  },
  pack(state, cells, i) {
    cells[i] = state.used
    cells[i + 1] = state.idleMs
  },

  advance(state, budget, now) {
    state.at = now
    state.log.dropUntil(now - budget.windowMs)
    summarize(state)
  },

  waitMs(state, { capacity, windowMs }, amount) {
    if (amount > capacity) return Infinity
    const excess = state.used + amount - capacity
    return excess > 0 ? state.log.timeCovering(excess) + windowMs - state.at : 0
  },

  add(state, budget, amount, at) {
    const added = Math.min(amount, MAX_USED - state.used)
    if (added === 0 || at <= state.at - budget.windowMs) return
    state.log.add(added, at)
    summarize(state)
  },

  remove(state, _budget, amount, at) {
    state.log.remove(amount, at)
    summarize(state)
  },

  remaining: (state, budget) => budget.capacity - state.used,
  resetMs,
  keepMs: resetMs,
  periodOf: (_budget, at) => at,
}
