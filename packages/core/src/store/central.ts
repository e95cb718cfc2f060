import type { Entry, Key, Reading, StoreListener } from './store.ts'

/**
 * Told each reading as it arrives, in the order in which the central store produced them.
 * `overrideMs` is how much longer an override holds, and 0 if there is none.
 */
export type Observer = (entry: Entry, reading: Reading, overrideMs: number) => void

/** A store across the network. `ReplicatedStore` turns one into a `Store` that outlives its outages. */
export interface Central {
  readonly description: string
  readonly identity: object
  readonly up: boolean

  /**
   * Settles within the store's timeout. When it rejects, whatever it took is given back and its corrections are
   * still delivered, each exactly once, as soon as the store can be reached.
   */
  apply(entries: readonly Entry[], observe: Observer): Promise<Reading[]>
  /** False while the part of the store that holds this key is known to be down. */
  reaches(key: Key): boolean
  /** Tries at once, and for no longer than the timeout, to end an outage. */
  retry(): Promise<void>

  /** The central clock, as well as it is known here. Never throws, since work in the background has no one to tell. */
  now(): number
  wallNow(): number
  /** `onRecovery` is called when any part of the store is back, even if another is still down. */
  watch(listener: StoreListener, onRecovery: () => void): () => void
  close(): Promise<void>
}
