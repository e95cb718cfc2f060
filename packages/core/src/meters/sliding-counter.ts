import { alignedStart, MAX_USED, quotient } from './arithmetic.ts'
import type { Budget } from './budget.ts'
import { cell, type Meter, type State } from './meter.ts'

interface Counts extends State {
  current: number
  previous: number
}

/** What is left of the current window, which is also how much of the previous one still overlaps. */
function leftMs({ at }: Counts, { windowMs }: Budget): number {
  return alignedStart(at, windowMs) + windowMs - at
}

function adjust(state: Counts, { windowMs }: Budget, change: number, at: number): void {
  const start = alignedStart(state.at, windowMs)
  if (at < start - windowMs) return
  const window = at < start ? 'previous' : 'current'
  state[window] = Math.min(MAX_USED, Math.max(0, state[window] + change))
}

function resetMs(state: Counts, budget: Budget): number {
  if (state.current > 0) return leftMs(state, budget) + budget.windowMs
  return state.previous > 0 ? leftMs(state, budget) : 0
}

export const slidingCounter: Meter<Counts> = {
  name: 'sliding-counter',
  width: 2,

  unpack: (cells, i, at) => ({ at, current: cell(cells, i), previous: cell(cells, i + 1) }),
  pack(state, cells, i) {
    cells[i] = state.current
    cells[i + 1] = state.previous
  },

  advance(state, { windowMs }, now) {
    const movedMs = alignedStart(now, windowMs) - alignedStart(state.at, windowMs)
    state.at = now
    if (movedMs === 0) return
    state.previous = movedMs === windowMs ? state.current : 0
    state.current = 0
  },

  waitMs(state, budget, amount) {
    const { capacity, windowMs } = budget
    if (amount > capacity) return Infinity
    const room = capacity - amount - state.current
    if (room >= state.previous) return 0
    // The quotient is the most that the older window may overlap: the previous one, or else this one once it is past.
    if (room >= 0) return Math.max(0, leftMs(state, budget) - quotient(room, windowMs, 0, state.previous))
    return leftMs(state, budget) + windowMs - quotient(capacity - amount, windowMs, 0, state.current)
  },

  add: (state, budget, amount, at) => adjust(state, budget, amount, at),
  remove: (state, budget, amount, at) => adjust(state, budget, -amount, at),

  remaining(state, budget) {
    const overlapping = quotient(state.previous, leftMs(state, budget), budget.windowMs - 1, budget.windowMs)
    return budget.capacity - state.current - overlapping
  },
  resetMs,
  keepMs: resetMs,
  periodOf: (budget, at) => alignedStart(at, budget.windowMs),
}
