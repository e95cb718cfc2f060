import { BudgetMap } from './budget-map.ts'
import { correction, type Entry, type Key } from './store.ts'

const MAX_ACCOUNTS = 1_000_000
const PRUNE_EVERY_MS = 10_000

/** What this process has spent of one key that the central store has yet to hear about. */
export class Account {
  key: Key
  /** Spent here and not yet acknowledged, whether sent or not. */
  unacknowledged = 0
  /** Whether any of it was spent during an outage. */
  overdue = false
  /** For the synced store: the round in which the central store last reported on this key. */
  heardInRound: number = -Infinity
  /** One sum per period, oldest first. */
  unsent: { period: number; at: number; amount: number }[] = []

  constructor(key: Key) {
    this.key = key
  }

  add(amount: number, at: number): void {
    const { budget } = this.key
    const period = budget.meter.periodOf(budget, at)
    // A refund of something older than the sum may be void by now, which only the central store can tell.
    const sum = this.unsent.findLast(
      (item) => item.period === period && (amount > 0 ? item.amount >= 0 : item.at <= at),
    )
    if (sum) sum.amount += amount
    else this.unsent.push({ period, at, amount })
    this.unacknowledged += amount
  }

  /** Forgets sums of periods that ended before `now`. Three windows cover a sliding counter and the longest month. */
  prune(now: number): void {
    const horizon = now - 3 * this.key.budget.windowMs
    // A bucket has a single period, 0, which never ends.
    while (this.unsent[0] && this.unsent[0].period !== 0 && this.unsent[0].at < horizon) {
      this.unacknowledged -= this.unsent.shift()?.amount ?? 0
    }
  }

  /** Empties the unsent sums into entries, none for more than `atMost`. */
  drainInto(entries: Entry[], atMost: number): void {
    for (const { at, amount } of this.unsent) {
      const sent = Math.min(amount, atMost)
      this.unacknowledged -= amount - sent
      if (sent !== 0) entries.push(correction(this.key, sent, at))
    }
    this.unsent = []
    this.overdue = false
  }
}

/** The accounts of one process, within a bound. */
export class Backlog {
  /** Those with something unsent. */
  readonly owing: Set<Account> = new Set()
  readonly all: Set<Account> = new Set()
  readonly #accounts = new BudgetMap(() => new Map<string, Account>())
  #prunedAt = -Infinity

  find(key: Key): Account | undefined {
    return this.all.size === 0 ? undefined : this.#accounts.of(key).get(key.subject)
  }

  /** Nothing if the backlog is full. */
  open(key: Key, now: number): Account | undefined {
    const found = this.find(key)
    if (found) return found
    if (this.all.size >= MAX_ACCOUNTS) this.#prune(now)
    if (this.all.size >= MAX_ACCOUNTS) return undefined

    const account = new Account({ budget: key.budget, kind: key.kind, subject: key.subject })
    this.#accounts.of(key).set(key.subject, account)
    this.all.add(account)
    return account
  }

  closeIfSettled(account: Account): void {
    if (account.unacknowledged !== 0 || account.unsent.length > 0 || !this.all.delete(account)) return
    this.#accounts.of(account.key).delete(account.key.subject)
    this.owing.delete(account)
  }

  #prune(now: number): void {
    if (now - this.#prunedAt < PRUNE_EVERY_MS) return
    this.#prunedAt = now
    for (const account of this.owing) {
      account.prune(now)
      this.closeIfSettled(account)
    }
  }
}
