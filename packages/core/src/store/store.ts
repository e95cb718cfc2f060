import type { MaybePromise } from '../maybe-async.ts'
import type { Budget } from '../meters/budget.ts'
import type { State } from '../meters/meter.ts'

/**
 * - `take`: spend, if every `take` and `check` of the batch fits.
 * - `check`: refuse the batch unless it would fit; spend nothing.
 * - `shadow`: spend if it fits and the batch is admitted; never refuse.
 * - `charge`, `refund`: correct what was spent at `at`. A batch that has one has nothing else.
 * - `strike`: add a refusal to a penalty record.
 * - `read`, `reset`, `grant`, `override`, `ban`: the admin calls.
 */
export type Operation =
  'take' | 'check' | 'shadow' | 'charge' | 'refund' | 'strike' | 'read' | 'reset' | 'grant' | 'override' | 'ban'

/** Subjects of different kinds never collide, so an id that looks like an address is still an id. */
export type SubjectKind = 'id' | 'ip' | 'org' | 'custom' | 'all'

/** One subject's counter in one budget. */
export interface Key {
  readonly budget: Budget
  readonly kind: SubjectKind
  readonly subject: string
}

export interface Entry extends Key {
  readonly op: Operation
  readonly amount: number
  /** For `charge` and `refund`: when the amount was spent, on the store's clock. */
  readonly at?: number
  /** For `override` and `ban`: how long it lasts. An override for 0 ms is a removal. */
  readonly forMs?: number
}

export interface Reading {
  /** The entry's budget, or what an override made of it. */
  budget: Budget
  /** The state once the batch is done. */
  state: State
  /** How long until the entry would have fitted; 0 if it did. */
  waitMs: number
}

export type StoreEvent =
  | { readonly type: 'store-down'; readonly error: unknown }
  | { readonly type: 'store-up' }
  | { readonly type: 'warning'; readonly code: string; readonly message: string }

export type StoreListener = (event: StoreEvent) => void

/** Where counters live. Make one with `memoryStore`, `redisStore` or `syncedStore`. */
export interface Store {
  /** What to call it in a message. Holds no password. */
  readonly description: string
  /** Whether other processes see the same counters. */
  readonly shared: boolean
  /** @internal */
  readonly up: boolean
  /** How many keys this process holds. @internal */
  readonly size: number
  /** Stores with the same identity hold the same counters. @internal */
  readonly identity: object

  /**
   * One atomic batch, with a reading for each entry. Corrections never fail; a batch that does spends nothing.
   * @internal
   */
  apply(entries: readonly Entry[]): MaybePromise<Reading[]>
  /** Decides in this process a batch that `apply` could not. What it admits is written back later. @internal */
  applyLocally(entries: readonly Entry[]): Reading[]
  /** False only when the store knows that no subject has anything in this budget. @internal */
  mayHold(budget: Budget): boolean

  /** The clock that `at` refers to. @internal */
  now(): number
  /** The clock that clients are told about. @internal */
  wallNow(): number
  /** Returns the function that stops listening. @internal */
  watch(listener: StoreListener): () => void
  /** @internal */
  close(): Promise<void>
}

export function isCorrection({ op }: Entry): boolean {
  return op === 'charge' || op === 'refund'
}

/** Whether this entry, given its reading, refuses the batch. */
export function refuses({ op }: Entry, reading: Reading): boolean {
  return reading.waitMs > 0 && (op === 'take' || op === 'check')
}

/** Whether this entry was spent, given that its batch was admitted. */
export function spends({ op, amount }: Entry, reading: Reading): boolean {
  return (op === 'take' || op === 'shadow') && amount > 0 && reading.waitMs === 0 && !reading.budget.lifted
}

export function isAdmitted(entries: readonly Entry[], readings: readonly Reading[]): boolean {
  for (let i = 0; i < entries.length; i++) if (refuses(entries[i] as Entry, readings[i] as Reading)) return false
  return true
}

/** The entry that changes what was spent at `at` by `change`, in either direction. */
export function correction({ budget, kind, subject }: Key, change: number, at: number): Entry {
  return { op: change < 0 ? 'refund' : 'charge', budget, kind, subject, amount: Math.abs(change), at }
}
