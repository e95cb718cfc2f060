import { alignedStart, MAX_USED } from './arithmetic.ts'
import type { Budget } from './budget.ts'
import { cell, type Meter, type State } from './meter.ts'

interface Window extends State {
  used: number
  /** Extra quota, which ends with the window. */
  granted: number
  leftMs: number
}

function endOf({ calendar, windowMs }: Budget, at: number): number {
  return calendar ? calendar.spanOf(at).end : alignedStart(at, windowMs) + windowMs
}

function isCurrent(state: Window, budget: Budget, at: number): boolean {
  return at >= state.at || endOf(budget, at) === state.at + state.leftMs
}

export const fixedWindow: Meter<Window> = {
  name: 'fixed-window',
  width: 3,

  unpack: (cells, i, at) => ({ at, used: cell(cells, i), granted: cell(cells, i + 1), leftMs: cell(cells, i + 2) }),
  pack(state, cells, i) {
    cells[i] = state.used
    cells[i + 1] = state.granted
    cells[i + 2] = state.leftMs
  },

  advance(state, budget, now) {
    if (now >= state.at + state.leftMs) {
      state.used = 0
      state.granted = 0
    }
    state.at = now
    state.leftMs = endOf(budget, now) - now
  },

  waitMs(state, { capacity }, amount) {
    if (state.used + amount <= capacity + state.granted) return 0
    return amount > capacity ? Infinity : state.leftMs
  },

  add(state, budget, amount, at) {
    if (isCurrent(state, budget, at)) state.used = Math.min(MAX_USED, state.used + amount)
  },

  remove(state, budget, amount, at) {
    if (isCurrent(state, budget, at)) state.used = Math.max(0, state.used - amount)
  },

  remaining: (state, budget) => budget.capacity + state.granted - state.used,
  resetMs: (state) => (state.used > 0 ? state.leftMs : 0),
  keepMs: (state) => (state.used > 0 || state.granted > 0 ? state.leftMs : 0),
  periodOf: endOf,

  clear(state) {
    state.used = 0
  },
  isPinned: (state) => state.granted > 0,
}

export function grant(state: State, amount: number): void {
  const window = state as Window
  window.granted = Math.min(MAX_USED, window.granted + amount)
}

/** The extra quota in a state of any meter. */
export function grantedOf(state: State): number {
  return (state as Partial<Window>).granted ?? 0
}
