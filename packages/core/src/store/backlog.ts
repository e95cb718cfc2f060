import { Account } from './account.ts'
import { BudgetMap } from './budget-map.ts'
import type { Key } from './store.ts'

const MAX_ACCOUNTS = 1_000_000
const PRUNE_EVERY_MS = 10_000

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

    const account = new Account(key)
    this.#accounts.of(key).set(key.subject, account)
    this.all.add(account)
    return account
  }

  closeIfSettled(account: Account): void {
    if (account.unacknowledged !== 0 || account.owes || account.inFlight > 0 || !this.all.delete(account)) return
    this.#accounts.of(account).delete(account.subject)
    this.owing.delete(account)
  }

  #prune(now: number): void {
    if (now - this.#prunedAt < PRUNE_EVERY_MS) return
    this.#prunedAt = now
    for (const account of this.owing) {
      account.prune(now)
      if (!account.owes) this.owing.delete(account)
      this.closeIfSettled(account)
    }
  }
}
