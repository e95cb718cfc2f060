import { LRUCache } from 'lru-cache'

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
  async run<T>(address: string, lookup: () => Promise<T | undefined>): Promise<T | undefined> {
    const tally = this.#tallyOf(address)
    if (tally.waiting.length >= MAX_WAITING) return undefined
    const admitted = new Promise<boolean>((resolve) => tally.waiting.push(resolve))
    admitWaiting(tally)
    if (!(await admitted)) return undefined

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

function admitWaiting(tally: Tally): void {
  if (tally.failures >= FAILURES_PER_MINUTE) for (const resolve of tally.waiting.splice(0)) resolve(false)
  while (tally.waiting.length > 0 && tally.failures + tally.inFlight < FAILURES_PER_MINUTE) {
    tally.inFlight++
    tally.waiting.shift()?.(true)
  }
}
