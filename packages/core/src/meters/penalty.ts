import type { Budget } from './budget.ts'
import { cell, type Meter, type State } from './meter.ts'

export interface Escalation {
  readonly after: number
  readonly withinMs: number
  readonly blockMs: number
  readonly factor: number
  readonly maxBlockMs: number
  readonly banAfter: number
  readonly banMs: number
  readonly forgetMs: number
}

export interface Standing extends State {
  /** Refusals towards the next offence, and how long they go on counting. */
  strikes: number
  strikesLeftMs: number
  offences: number
  blockLeftMs: number
  banned: boolean
}

function offend(state: Standing, terms: Escalation): void {
  state.strikes = 0
  state.strikesLeftMs = 0
  state.offences += 1
  state.banned = state.offences >= terms.banAfter
  const blockMs = Math.floor(terms.blockMs * terms.factor ** (state.offences - 1) + 0.5)
  state.blockLeftMs = state.banned ? terms.banMs : Math.min(terms.maxBlockMs, blockMs)
}

const escalationOf = (budget: Budget): Escalation => budget.escalation as Escalation

/** A subject's record: refusals add up to offences, and each offence is a longer block. */
export const penalty: Meter<Standing> = {
  name: 'penalty',
  width: 5,

  unpack: (cells, i, at) => ({
    at,
    strikes: cell(cells, i),
    strikesLeftMs: cell(cells, i + 1),
    offences: cell(cells, i + 2),
    blockLeftMs: cell(cells, i + 3),
    banned: cell(cells, i + 4) === 1,
  }),
  pack(state, cells, i) {
    cells[i] = state.strikes
    cells[i + 1] = state.strikesLeftMs
    cells[i + 2] = state.offences
    cells[i + 3] = state.blockLeftMs
    cells[i + 4] = state.banned ? 1 : 0
  },

  advance(state, _budget, now) {
    const elapsedMs = now - state.at
    state.at = now
    state.strikesLeftMs = Math.max(0, state.strikesLeftMs - elapsedMs)
    state.blockLeftMs = Math.max(0, state.blockLeftMs - elapsedMs)
    if (state.strikesLeftMs === 0) state.strikes = 0
    if (state.blockLeftMs === 0) state.banned = false
  },

  waitMs: (state) => state.blockLeftMs,

  /** One refusal. Those during a block add nothing, which is why one burst cannot climb to a ban. */
  add(state, budget) {
    if (state.blockLeftMs > 0) return
    const terms = escalationOf(budget)
    if (state.strikes === 0) state.strikesLeftMs = terms.withinMs
    state.strikes += 1
    if (state.strikes >= terms.after) offend(state, terms)
  },

  // A refusal is never taken back.
  remove() {},

  remaining: (state) => (state.blockLeftMs > 0 ? 0 : 1),
  resetMs: (state) => state.blockLeftMs,
  /** The quiet time that clears a record starts when the block ends. */
  keepMs(state, budget) {
    const quietMs = state.offences > 0 ? (budget.escalation?.forgetMs ?? 0) : 0
    return state.blockLeftMs + Math.max(quietMs, state.strikesLeftMs)
  },
  periodOf: (_budget, at) => at,

  isPinned: (state) => state.banned,
}

export function ban(state: State, forMs: number): void {
  const standing = state as Standing
  standing.blockLeftMs = forMs
  standing.banned = true
}
