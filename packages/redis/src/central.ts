import {
  type Central,
  type Entry,
  isCorrection,
  type Key,
  type Observer,
  type Reading,
  type StoreListener,
} from '@headgate/core/internal'
import { applyAcrossSlots } from './across-slots.ts'
import { ENTRIES_PER_CALL, isConditional } from './call.ts'
import type { Connection } from './connection.ts'
import { Courier } from './courier.ts'
import { GROUPS, Layout, type Place, placesOf } from './layout.ts'
import { Link } from './link.ts'

export interface RedisCentralParts {
  readonly connection: Connection
  readonly identity: object
  /** For a store with a client of its own: the server and the prefix. */
  readonly address: string | undefined
  readonly prefix: string
  readonly timeoutMs: number
  readonly clock: (() => number) | undefined
}

/** Sends entries that are all in one slot. */
type Submit = (
  entries: readonly Entry[],
  places: readonly Place[],
  now: number | undefined,
  observe: Observer,
) => Promise<Reading[]>

const openStores = new Set<RedisCentral>()

/** Routes batches to the Redis servers that hold their keys. On a Cluster each server is up or down by itself. */
export class RedisCentral implements Central {
  readonly description: string
  readonly identity: object
  up = true
  readonly #address: string | undefined
  readonly #connection: Connection
  readonly #courier: Courier
  readonly #clock: (() => number) | undefined
  /** Unset unless on a Cluster. */
  readonly #slotOfGroup: number[] | undefined
  readonly #links = new Map<string | undefined, Link>()
  /** Each with what it wants called on a recovery. */
  readonly #listeners = new Map<StoreListener, () => void>()
  #lastClockReading = 0

  constructor({ connection, identity, address, prefix, timeoutMs, clock }: RedisCentralParts) {
    const layout = new Layout(prefix)
    this.description = `${connection.description} (prefix ${JSON.stringify(prefix)})`
    this.identity = identity
    this.#address = address
    this.#connection = connection
    this.#courier = new Courier(connection, layout, timeoutMs)
    this.#clock = clock
    if (connection.isCluster) {
      this.#slotOfGroup = Array.from({ length: GROUPS }, (_, group) => connection.slotOf(layout.hash(group)))
    }
  }

  apply(entries: readonly Entry[], observe: Observer): Promise<Reading[]> {
    // A broken clock fails a request, but never a correction.
    const now = this.#clock && (isCorrection(entries[0] as Entry) ? this.now() : this.#read(this.#clock))
    const places = placesOf(entries)
    const slot = this.#slotOf(places[0] as Place)
    if (!this.#slotOfGroup || places.every((place) => this.#slotOf(place) === slot)) {
      return this.#submit(entries, places, now, observe)
    }

    const parts = new Map<number, Entry[]>()
    entries.forEach((entry, i) => {
      const slot = this.#slotOf(places[i] as Place)
      parts.set(slot, [...(parts.get(slot) ?? []), entry])
    })
    const submit = (part: Entry[]): Promise<Reading[]> => this.#submit(part, placesOf(part), now, observe)
    // A part that is bound to fail does so before any other has taken anything.
    const doomed =
      this.up || isCorrection(entries[0] as Entry) ? undefined : [...parts].find(([slot]) => !this.#linkTo(slot).up)
    return doomed ? submit(doomed[1]) : applyAcrossSlots(entries, [...parts.values()], submit)
  }

  reaches(key: Key): boolean {
    return this.up || (!!this.#slotOfGroup && this.#linkTo(this.#slotOf(placesOf([key])[0] as Place)).up)
  }

  async retry(): Promise<void> {
    await Promise.all([...this.#links.values()].map((link) => link.retry()))
  }

  now(): number {
    try {
      return this.#clock ? this.#read(this.#clock) : this.#courier.redisNow()
    } catch {
      return this.#lastClockReading
    }
  }

  wallNow(): number {
    return this.#clock ? this.#clock() : Date.now()
  }

  watch(listener: StoreListener, onRecovery: () => void): () => void {
    this.#connection.open()
    if (this.#address !== undefined && !openStores.has(this)) this.#warnOfTwins(listener)
    for (const link of this.#links.values()) link.wake()
    this.#listeners.set(listener, onRecovery)
    return () => this.#listeners.delete(listener)
  }

  async close(): Promise<void> {
    await Promise.all([...this.#links.values()].map((link) => link.drain()))
    if (this.#listeners.size > 0) return
    for (const link of this.#links.values()) link.rest()
    this.#connection.close()
    openStores.delete(this)
  }

  /** Stores with clients of their own stand to each other as processes do, which is seldom what was meant. */
  #warnOfTwins(listener: StoreListener): void {
    const twin = [...openStores].some((other) => other.#address === this.#address)
    openStores.add(this)
    const message =
      `This process has two stores on ${this.description}, so limits of one name in unnamed configs share a counter. ` +
      'Make one store, and give it to every config.'
    // Later, so that a listener added straight after the limiter's creation hears it.
    if (twin) queueMicrotask(() => listener({ type: 'warning', code: 'DUPLICATE_STORE', message }))
  }

  #read(clock: () => number): number {
    this.#lastClockReading = clock()
    return this.#lastClockReading
  }

  readonly #submit: Submit = (entries, places, now, observe) => {
    if (entries.length > ENTRIES_PER_CALL && !entries.some(isConditional)) {
      return this.#submitInPieces(entries, places, now, observe)
    }
    const slot = this.#slotOf(places[0] as Place)
    return new Promise((resolve, reject) =>
      this.#linkTo(slot).submit({ entries, places, slot, now, observe, resolve, reject }),
    )
  }

  readonly #submitInPieces: Submit = async (entries, places, now, observe) => {
    const pieces: Promise<Reading[]>[] = []
    for (let start = 0, end = ENTRIES_PER_CALL; start < entries.length; start = end, end += ENTRIES_PER_CALL) {
      pieces.push(this.#submit(entries.slice(start, end), places.slice(start, end), now, observe))
    }
    return (await Promise.all(pieces)).flat()
  }

  #slotOf({ group }: Place): number {
    return this.#slotOfGroup?.[group] ?? 0
  }

  #linkTo(slot: number): Link {
    const node = this.#slotOfGroup && this.#connection.nodeOf(slot)
    let link = this.#links.get(node)
    if (!link) {
      link = new Link(this.#courier, (isBack, error) => this.#linkChanged(isBack, error))
      this.#links.set(node, link)
    }
    return link
  }

  #linkChanged(isBack: boolean, error: unknown): void {
    const wasUp = this.up
    this.up = [...this.#links.values()].every((link) => link.up)
    for (const [listener, onRecovery] of this.#listeners) {
      if (isBack) onRecovery()
      if (this.up !== wasUp) listener(this.up ? { type: 'store-up' } : { type: 'store-down', error })
    }
  }
}
