import { LRUCache } from 'lru-cache'
import type { MaybePromise } from '../maybe-async.ts'

const FAILURES_PER_MINUTE = 20
const MINUTE_MS = 60_000
const MAX_ADDRESSES = 50_000
const MAX_WAITING = 1000

interface Tally {
  since: number
  failures: number
  inFlight: number
  readonly waiting: ((admitted: boolean) => void)[]
}

/**
 * Keeps one address from turning invented keys into database queries. A look-up in flight counts as a failure
 * until it succeeds, and the ones behind it wait, so a gateway with many good keys is slowed and not turned away.
 */
export class LookupCap {
  readonly #tallies = new LRUCache<string, Tally>({ maxSize: MAX_ADDRESSES, sizeCalculation: () => 1 })
  readonly #now: () => number

  constructor(now: () => number) {
    this.#now = now
  }

  /** Runs `lookup`, unless the address has failed too often. Finding nothing and throwing are both failures. */
  async run<T>(address: string, lookup: () => MaybePromise<T | undefined>): Promise<T | undefined> {
    const tally = this.#tallyOf(address)
    admitWaiting(tally)
    // With room it starts at once, so that the very next request can share it.
    if (hasRoom(tally)) tally.inFlight++
    else if (tally.failures >= FAILURES_PER_MINUTE || tally.waiting.length >= MAX_WAITING) return undefined
    else if (!(await new Promise<boolean>((resolve) => tally.waiting.push(resolve)))) return undefined

    let found: T | undefined
    try {
      found = await lookup()
      return found
    } finally {
      tally.inFlight--
      if (found === undefined) tally.failures++
      admitWaiting(tally)
    }
  }

  #tallyOf(address: string): Tally {
    const now = this.#now()
    const tally = this.#tallies.get(address) ?? { since: now, failures: 0, inFlight: 0, waiting: [] }
    if (now - tally.since >= MINUTE_MS) Object.assign(tally, { since: now, failures: 0 })
    this.#tallies.set(address, tally)
    return tally
  }
}

const hasRoom = ({ failures, inFlight }: Tally): boolean => failures + inFlight < FAILURES_PER_MINUTE

function admitWaiting(tally: Tally): void {
  if (tally.failures >= FAILURES_PER_MINUTE) for (const resolve of tally.waiting.splice(0)) resolve(false)
  while (tally.waiting.length > 0 && hasRoom(tally)) {
    tally.inFlight++
    tally.waiting.shift()?.(true)
  }
}
