import type { MaybePromise } from '../maybe-async.ts'
import { bucket } from '../meters/bucket.ts'
import type { Account, Payment } from './account.ts'
import { Backlog } from './backlog.ts'
import type { Central, Observer } from './central.ts'
import { applyTo } from './driver.ts'
import { Ledger } from './ledger.ts'
import {
  correction,
  type Entry,
  isAdmitted,
  isCorrection,
  type Key,
  type Reading,
  type Store,
  type StoreListener,
  spends,
} from './store.ts'

const MIRROR_KEYS = 250_000
/** A long backlog goes out a piece at a time, or sending it would look like another outage. */
const PIECE_SIZE = 256

const DONE = Promise.resolve()

/**
 * A central store, with a mirror of its last readings and a backlog of what was decided without it.
 * The mirror runs the same meters, so an outage needs no third copy of any algorithm.
 */
export class ReplicatedStore implements Store {
  readonly shared = true
  readonly central: Central
  protected readonly backlog: Backlog = new Backlog()
  readonly #mirror: Ledger
  readonly #listeners = new Set<StoreListener>()
  /** Sends that take more than one piece. */
  readonly #longSends = new Set<Promise<void>>()
  #unwatch: (() => void) | undefined
  #warnedOfLoss = false

  constructor(central: Central) {
    this.central = central
    this.#mirror = new Ledger({ steady: () => central.now() }, MIRROR_KEYS)
  }

  get description(): string {
    return this.central.description
  }

  get identity(): object {
    return this.central.identity
  }

  get up(): boolean {
    return this.central.up
  }

  get size(): number {
    return this.#mirror.size
  }

  apply(entries: readonly Entry[]): MaybePromise<Reading[]> {
    if (entries[0] && isCorrection(entries[0])) {
      const readings = this.decide(entries)
      return this.#sendOwed(entries).then(() => readings)
    }
    if (this.backlog.owing.size > 0) void this.#sendOwed(entries)
    return this.central.apply(entries, this.#observe)
  }

  applyLocally(entries: readonly Entry[]): Reading[] {
    const readings = this.decide(entries)
    // Some of these keys may be on a part of the central store that is up, whose recovery will never come.
    void this.#sendOwed(entries)
    return readings
  }

  /** Applies a batch to the mirror, and owes what it spends. `accounts` are the entries' own, if already known. */
  protected decide(entries: readonly Entry[], accounts?: readonly Account[]): Reading[] {
    const readings = applyTo(this.#mirror, entries)
    if (!isAdmitted(entries, readings)) return readings
    for (let i = 0; i < entries.length; i++) {
      const entry = entries[i] as Entry
      const reading = readings[i] as Reading
      if (spends(entry, reading)) this.#owe(entry, entry.amount, reading.state.at, accounts?.[i])
      else if (isCorrection(entry)) this.#owe(entry, changeOf(entry), entry.at ?? reading.state.at)
    }
    return readings
  }

  mayHold(): boolean {
    return true
  }

  now(): number {
    return this.central.now()
  }

  wallNow(): number {
    return this.central.wallNow()
  }

  watch(listener: StoreListener): () => void {
    this.#unwatch ??= this.central.watch(this.#tell, () => void this.flush())
    this.#listeners.add(listener)
    return () => this.#listeners.delete(listener)
  }

  async close(): Promise<void> {
    if (!this.central.up) await this.central.retry()
    await this.flush()
    await Promise.all(this.#longSends)
    // A new limiter has taken the store meanwhile.
    if (this.#listeners.size > 0) return
    this.#mirror.rest()
    this.#unwatch?.()
    this.#unwatch = undefined
    await this.central.close()
  }

  /** Sends everything owed to the parts of the central store that are up. */
  protected flush(): Promise<void> {
    return inPieces([...this.backlog.owing], (piece) => this.send(piece))
  }

  /** Brings the mirror up to date on these keys, as far as the central store answers. */
  protected refresh(accounts: readonly Account[]): Promise<void> {
    return inPieces(accounts, async (piece) => {
      const reads = piece.filter((key) => this.central.reaches(key)).map(readOf)
      try {
        if (reads.length > 0) await this.central.apply(reads, this.#observe)
      } catch {
        // The readings go stale, and the next request on one meets the failure itself.
      }
    })
  }

  /** Sends what is owed on these keys, so that the central store counts it before whatever is sent next. */
  #sendOwed(keys: readonly Entry[]): Promise<unknown> {
    return this.send(keys.map((key) => this.backlog.find(key)))
  }

  /** Never rejects: a correction that the central store has accepted is its own to deliver. */
  protected send(accounts: readonly (Account | undefined)[]): Promise<unknown> {
    const payments: Payment[] = []
    for (const account of accounts) {
      if (!account?.owes || !this.central.reaches(account)) continue
      account.drainInto(payments, this.#stillCounting(account))
      this.backlog.owing.delete(account)
      this.settled(account)
    }
    if (payments.length === 0) return DONE
    if (payments.length <= PIECE_SIZE) return this.#pay(payments)
    const sending = inPieces(payments, this.#pay).finally(() => this.#longSends.delete(sending))
    this.#longSends.add(sending)
    return sending
  }

  readonly #pay = (payments: readonly Payment[]): Promise<unknown> =>
    this.central.apply(payments, this.#observe).catch(() => payments.map(this.#acknowledge))

  /** Called when an account may have nothing left to track. */
  protected settled(account: Account): void {
    this.backlog.closeIfSettled(account)
  }

  /** Whether what the account has unsent should have gone long ago. */
  protected isOverdue(account: Account): boolean {
    return account.overdue
  }

  /** Called with each key that the central store reports on. Returns its account, if it has one. */
  protected heard(entry: Entry, _at: number, account: Account | undefined): Account | undefined {
    return account ?? this.backlog.find(entry)
  }

  /** Makes the mirror the central reading, plus whatever that reading cannot know of yet. */
  readonly #observe: Observer = (entry, reading, overrideMs) => {
    const account = this.heard(entry, reading.state.at, (entry as Payment).account)
    this.#acknowledge(entry as Payment)
    const unacknowledged = account?.unacknowledged ?? 0
    this.#mirror.copy(entry, reading, overrideMs)
    if (unacknowledged !== 0) applyTo(this.#mirror, [correction(entry, unacknowledged, reading.state.at)])
  }

  #owe(entry: Entry, amount: number, at: number, known?: Account): void {
    const account = known ?? this.backlog.open(entry, at)
    if (!account) {
      this.#warnOfLoss()
      return
    }
    if (!account.owes) this.backlog.owing.add(account)
    account.budget = entry.budget
    account.overdue ||= !this.central.up
    account.add(amount, at)
  }

  readonly #acknowledge = (payment: Payment): void => {
    const { account } = payment
    if (!account) return
    payment.account = undefined
    account.inFlight--
    account.unacknowledged -= changeOf(payment)
    this.settled(account)
  }

  /** A bucket went on draining through the outage, and charging what has drained would punish the caller for it. */
  #stillCounting(account: Account): number {
    if (account.budget.meter.name !== bucket.name || !this.isOverdue(account)) return Infinity
    const { budget, state } = applyTo(this.#mirror, [readOf(account)])[0] as Reading
    return budget.capacity - budget.meter.remaining(state, budget)
  }

  #warnOfLoss(): void {
    if (this.#warnedOfLoss) return
    this.#warnedOfLoss = true
    const message = `The backlog for ${this.description} is full. Usage of further callers will not be written back.`
    this.#tell({ type: 'warning', code: 'BACKLOG_FULL', message })
  }

  readonly #tell: StoreListener = (event) => {
    for (const listener of this.#listeners) listener(event)
  }
}

function readOf({ budget, kind, subject }: Key): Entry {
  return { op: 'read', budget, kind, subject, amount: 0 }
}

function changeOf({ op, amount }: Entry): number {
  return op === 'refund' ? -amount : amount
}

async function inPieces<T>(items: readonly T[], handle: (piece: T[]) => Promise<unknown>): Promise<void> {
  for (let i = 0; i < items.length; i += PIECE_SIZE) await handle(items.slice(i, i + PIECE_SIZE))
}
