import type { Budget } from './budget.ts'
import type { Log } from './log.ts'

/** What one subject has used of one budget, as of `at`. A limit's size is never part of it. */
export interface State {
  at: number
  /** The one part of a state that is not a few numbers. */
  log?: Log
}

export type Cells = Float64Array

/**
 * An algorithm: whole-number arithmetic that knows nothing of HTTP, tiers or storage.
 * Each meter has a twin in Lua, and the two must give the same answers.
 */
export interface Meter<S extends State = State> {
  readonly name: string
  /** How many numbers `pack` writes. */
  readonly width: number

  /** Cells that are all 0 are the state of a subject who has used nothing. */
  unpack(cells: Cells, offset: number, at: number, log?: Log): S
  pack(state: S, cells: Cells, offset: number): void

  /** Moves the state on to `now`. */
  advance(state: S, budget: Budget, now: number): void
  /** Milliseconds until `amount` fits: 0 if now, `Infinity` if never. Waiting exactly this long succeeds. */
  waitMs(state: S, budget: Budget, amount: number): number
  /** Records `amount` as spent at `at`, whether or not it fits. A period that is over is left alone. */
  add(state: S, budget: Budget, amount: number, at: number): void
  /** Returns as much of `amount`, spent at `at`, as still counts. */
  remove(state: S, budget: Budget, amount: number, at: number): void
  /** Negative while in debt. */
  remaining(state: S, budget: Budget): number
  /** Milliseconds until nothing is used. */
  resetMs(state: S, budget: Budget): number
  /** Milliseconds until the state is as good as blank, and may be dropped. */
  keepMs(state: S, budget: Budget): number
  /** Amounts spent at times with the same period can be reported to a central store as one sum. */
  periodOf(budget: Budget, at: number): number

  /** Forgets usage. A meter without this is reset to blank. */
  clear?(state: S): void
  /** True when an administrator has put something here that traffic could not rebuild. */
  isPinned?(state: S): boolean
}

const ZEROS = new Float64Array(8)

export const blank = (meter: Meter, at: number): State => meter.unpack(ZEROS, 0, at)

export const cell = (cells: Cells, index: number): number => cells[index] as number
