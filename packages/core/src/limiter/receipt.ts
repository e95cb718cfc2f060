import type { Policy } from '../config/policy.ts'
import { andThen, type MaybePromise } from '../maybe-async.ts'
import { correction, type Entry, type Reading, type Store, spends } from '../store/store.ts'
import { MAX_TIMER_MS } from '../timers.ts'
import { finishedKey } from './escalation.ts'
import type { Audience } from './events.ts'
import type { Step } from './plan.ts'

/** What a receipt needs of the limiter that issued it. */
export interface Issuer {
  readonly store: Store
  readonly policy: Policy
  readonly audience: Audience
  /** The receipts that hold slots. */
  readonly holding: Set<Receipt>
  slotFreed(): void
}

/** What is still charged on one limit. */
interface Charge {
  readonly step: Step
  readonly index: number
  amount: number
  at: number
  settled: boolean
}

const RENEWALS_PER_LEASE = 3

const isSlot = ({ limit }: Step): boolean => limit?.spec.algorithm === 'concurrency'
const dependsOnEnd = (step: Step): boolean => step.limit?.spec.counts !== undefined || isSlot(step)

/** What one limiter spent on one request, when and where. Every correction goes through it, and happens once. */
export class Receipt {
  readonly issuer: Issuer
  readonly steps: readonly Step[]
  readonly readings: Reading[]
  readonly admitted: boolean
  /** The receipt of the limiter above, on the same request. */
  readonly outer: Receipt | undefined
  #open: Charge[] | undefined
  #renewal: NodeJS.Timeout | undefined

  constructor(
    issuer: Issuer,
    steps: readonly Step[],
    readings: Reading[],
    admitted: boolean,
    outer: Receipt | undefined,
  ) {
    this.issuer = issuer
    this.steps = steps
    this.readings = readings
    this.admitted = admitted
    this.outer = outer
  }

  /** Whether the end of the request will mean work here. */
  get awaitsEnd(): boolean {
    return this.admitted && this.steps.some(dependsOnEnd)
  }

  /** Keeps this request's slots, if it has any, from running out until it is released. */
  holdSlots(): void {
    if (!this.admitted || !this.steps.some(isSlot)) return
    const leaseMs = Math.min(...this.steps.filter(isSlot).map(({ budget }) => budget.windowMs))
    this.#renewal = setInterval(() => this.#renew(), Math.min(MAX_TIMER_MS, leaseMs / RENEWALS_PER_LEASE)).unref()
    this.issuer.holding.add(this)
  }

  settle(index: number, actual: number): MaybePromise<void> {
    const charge = this.#charges.find((each) => each.index === index)
    if (!charge || charge.settled) return
    charge.settled = true
    return this.#correct([charge], actual)
  }

  refund(): MaybePromise<void> {
    return this.#takeBack((charge) => !isSlot(charge.step))
  }

  release(): MaybePromise<void> {
    if (!this.issuer.holding.delete(this)) return
    clearInterval(this.#renewal)
    return andThen(
      this.#takeBack((charge) => isSlot(charge.step)),
      () => this.issuer.slotFreed(),
    )
  }

  /** Refunds the limits that do not count a response of this status. The response has gone, so an error is a warning. */
  finish(status: number): Promise<void> {
    return this.#countOutcome(status).catch((error) => {
      this.issuer.audience.warn('CALLBACK_FAILED', 'A "count" callback threw, so its request stays charged.', error)
    })
  }

  async #countOutcome(status: number): Promise<void> {
    for (const charge of this.#charges.filter(({ step }) => step.limit?.spec.counts)) {
      const { step, index } = charge
      const counts = step.limit?.spec.counts
      const counted = typeof counts === 'function' ? await counts(status) : status >= 400 === (counts === 'failures')
      if (!counted) void this.#takeBack((each) => each === charge)
      else if (step.limit?.finishedId && status < 500 && charge.amount > 0) {
        const key = finishedKey(step, this.readings[index] as Reading)
        void this.issuer.store.apply([correction(key, charge.amount, charge.at)])
      }
    }
  }

  get #charges(): Charge[] {
    this.#open ??= this.steps.flatMap((step, index) => {
      const reading = this.readings[index] as Reading
      // A cost of 0 spent nothing, but can still be settled.
      const charged = this.admitted && spends({ ...step, amount: 1 }, reading)
      return charged ? [{ step, index, amount: step.amount, at: reading.state.at, settled: false }] : []
    })
    return this.#open
  }

  #takeBack(which: (charge: Charge) => boolean): MaybePromise<void> {
    const charges = this.#charges.filter(which)
    this.#open = this.#charges.filter((charge) => !which(charge))
    return this.#correct(charges, 0)
  }

  #correct(charges: readonly Charge[], amount: number): MaybePromise<void> {
    const changed = charges.filter((charge) => charge.amount !== amount)
    if (changed.length === 0) return
    const entries = changed.map((charge) => correction(charge.step, amount - charge.amount, charge.at))
    for (const charge of changed) charge.amount = amount
    return andThen(this.issuer.store.apply(entries), (readings) => {
      for (const [i, { index }] of changed.entries()) this.readings[index] = readings[i] as Reading
    })
  }

  #renew(): void {
    const { store } = this.issuer
    const now = store.now()
    const entries: Entry[] = []
    for (const charge of this.#charges.filter(({ step }) => isSlot(step))) {
      entries.push(correction(charge.step, 1, now), correction(charge.step, -1, charge.at))
      charge.at = now
    }
    void store.apply(entries)
  }
}
