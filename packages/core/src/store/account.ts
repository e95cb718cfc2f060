import type { Budget } from '../meters/budget.ts'
import type { Entry, Key, SubjectKind } from './store.ts'

/** What was spent in one period, from `at` on. */
interface Sum {
  period: number
  at: number
  amount: number
}

/** A correction that settles part of an account. */
export interface Payment extends Entry {
  /** Unset once the payment is acknowledged. */
  account: Account | undefined
}

/** What this process has spent of one key that the central store has yet to hear about. */
export class Account implements Key, Sum {
  budget: Budget
  readonly kind: SubjectKind
  readonly subject: string
  /** Spent here and not yet acknowledged, whether sent or not. */
  unacknowledged = 0
  /** Payments sent and not yet acknowledged. Their amounts may add up to nothing. */
  inFlight = 0
  /** Whether it has anything unsent. */
  owes = false
  /** Whether any of that was spent during an outage. */
  overdue = false
  /** For the synced store: the round in which the central store last reported on this key. */
  heardInRound = 0
  /** For the synced store: whether it is waiting to be refreshed. */
  consulted = false

  // The latest unsent sum is kept in the account itself, since there is seldom another.
  period = 0
  at = 0
  amount = 0
  #earlier: Sum[] | undefined
  /** No earlier sum is of a later period. A log has one for each millisecond, too many to search on every request. */
  #lastEarlierPeriod = 0

  constructor({ budget, kind, subject }: Key) {
    this.budget = budget
    this.kind = kind
    this.subject = subject
  }

  add(amount: number, at: number): void {
    const period = this.budget.meter.periodOf(this.budget, at)
    this.unacknowledged += amount
    const sum = this.owes && (takes(this, period, amount, at) ? this : this.#earlierFor(period, amount, at))
    if (sum) {
      sum.amount += amount
      return
    }
    if (this.owes) {
      this.#earlier ??= []
      this.#earlier.push({ period: this.period, at: this.at, amount: this.amount })
      this.#lastEarlierPeriod = Math.max(this.#lastEarlierPeriod, this.period)
    }
    this.owes = true
    this.period = period
    this.at = at
    this.amount = amount
    if (this.#earlier) this.prune(at)
  }

  /** Forgets sums of periods that ended long before `now`. */
  prune(now: number): void {
    const earlier = this.#earlier ?? []
    while (earlier[0] && this.#isOver(earlier[0], now)) this.unacknowledged -= (earlier.shift() as Sum).amount
    if (!this.owes || earlier.length > 0 || !this.#isOver(this, now)) return
    this.unacknowledged -= this.amount
    this.amount = 0
    this.owes = false
  }

  /** Empties the unsent sums into payments, oldest first, none for more than `atMost`. */
  drainInto(payments: Payment[], atMost: number): void {
    const { budget, kind, subject } = this
    for (const { at, amount } of this.#earlier ? [...this.#earlier, this] : [this]) {
      const sent = Math.min(amount, atMost)
      this.unacknowledged -= amount - sent
      if (sent === 0) continue
      const op = sent < 0 ? 'refund' : 'charge'
      this.inFlight++
      payments.push({ op, budget, kind, subject, amount: Math.abs(sent), at, account: this })
    }
    this.#earlier = undefined
    this.owes = false
    this.overdue = false
  }

  #earlierFor(period: number, amount: number, at: number): Sum | undefined {
    if (period > this.#lastEarlierPeriod) return undefined
    return this.#earlier?.findLast((sum) => takes(sum, period, amount, at))
  }

  /** Three windows cover a sliding counter and the longest month. A bucket has one period, 0, which never ends. */
  #isOver({ period, at }: Sum, now: number): boolean {
    return period !== 0 && at < now - 3 * this.budget.windowMs
  }
}

/**
 * A refund cancels only what may include it. Any other stays apart under its own time,
 * since it may be void by now, which only the central store can tell.
 */
function takes(sum: Sum, period: number, amount: number, at: number): boolean {
  if (sum.period !== period) return false
  return amount > 0 ? sum.amount >= 0 : sum.at === at || (sum.at < at && sum.amount > 0)
}
