import * as z from 'zod'
import { callback, parseOptions, strict, wholeNumber } from '../config/fields.ts'
import type { Budget } from '../meters/budget.ts'
import { type Clock, checkedClock, systemClock } from './clock.ts'
import { applyTo } from './driver.ts'
import { Ledger } from './ledger.ts'
import type { Entry, Reading, Store, StoreListener } from './store.ts'

export interface MemoryStoreOptions {
  /** The most keys held, one per subject and limit. Default 1,000,000. */
  maxKeys?: number | string | undefined
  /** Epoch milliseconds, in place of the machine's clock. For tests and replay. */
  clock?: (() => number) | undefined
}

/** Under the 2^24 entries that a `Map` can hold. */
const MOST_KEYS = 16_000_000
const WARN_EVERY_MS = 60_000

const optionsSchema = strict({
  maxKeys: z.prefault(wholeNumber(1, MOST_KEYS), 1_000_000),
  clock: callback<() => number>().optional(),
})

/** Counters in this process's memory. The default store. */
export function memoryStore(options: MemoryStoreOptions = {}): Store {
  const { maxKeys, clock } = parseOptions(optionsSchema, options)
  return new MemoryStore(clock ? { steady: checkedClock(clock) } : systemClock(), maxKeys)
}

class MemoryStore implements Store {
  readonly description = 'memory'
  readonly shared = false
  readonly up = true
  readonly identity = this
  readonly #clock: Clock
  readonly #ledger: Ledger
  readonly #listeners = new Set<StoreListener>()
  readonly #warnedAt = new Map<string, number>()

  constructor(clock: Clock, maxKeys: number) {
    this.#clock = clock
    this.#ledger = new Ledger(clock, maxKeys, (pinned) => this.#warnOfLoss(maxKeys, pinned))
  }

  get size(): number {
    return this.#ledger.size
  }

  apply(entries: readonly Entry[]): Reading[] {
    return applyTo(this.#ledger, entries)
  }

  applyLocally(entries: readonly Entry[]): Reading[] {
    return applyTo(this.#ledger, entries)
  }

  mayHold(budget: Budget): boolean {
    return this.#ledger.mayHold(budget)
  }

  now(): number {
    return this.#clock.steady()
  }

  wallNow(): number {
    return this.#clock.wall?.() ?? this.#clock.steady()
  }

  watch(listener: StoreListener): () => void {
    this.#listeners.add(listener)
    return () => this.#listeners.delete(listener)
  }

  async close(): Promise<void> {
    this.#ledger.rest()
  }

  #warnOfLoss(maxKeys: number, pinned: boolean): void {
    const code = pinned ? 'PINNED_KEY_DROPPED' : 'LIVE_KEY_DROPPED'
    const now = this.now()
    if (now - (this.#warnedAt.get(code) ?? -Infinity) < WARN_EVERY_MS) return
    this.#warnedAt.set(code, now)
    const lost = pinned ? 'bans, grants or overrides' : 'counters that are still in use, the least used first'
    const message = `The memory store is full at ${maxKeys} keys and is dropping ${lost}. Raise maxKeys.`
    for (const listener of this.#listeners) listener({ type: 'warning', code, message })
  }
}
