import { invalidArgument, show } from '../errors.ts'

export interface Clock {
  /** Epoch milliseconds that never step. */
  steady(): number
  /** Epoch milliseconds that follow the machine's clock, for calendar periods. Unset when that is `steady` too. */
  readonly wall?: () => number
}

export function systemClock(): Clock {
  // The global is a getter, and is read here so that each request need not.
  const { performance } = globalThis
  const origin = Date.now() - performance.now()
  return { steady: () => Math.floor(origin + performance.now()), wall: () => Date.now() }
}

/** A user's clock, in whole milliseconds. One bad reading would otherwise spoil every counter that it touched. */
export function checkedClock(clock: () => number): () => number {
  return () => {
    const now = clock()
    if (Number.isFinite(now)) return Math.floor(now)
    throw invalidArgument('clock', `returned ${show(now)}. Return epoch milliseconds, as Date.now does.`)
  }
}
