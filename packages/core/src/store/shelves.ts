import { cell } from '../meters/meter.ts'
import type { Rows } from './rows.ts'

/** How much would be lost with a key. A full store drops the lowest rank first. */
export const Rank = { light: 0, heavy: 1, spent: 2, refused: 3, pinned: 4 } as const
const RANK_COUNT = 5

/** Each rank below `pinned` keeps this share of the store, or a store full of spent keys could count no newcomer. */
const SHARE_PER_RANK = 0.05

/** V8 copies a shorter substring by itself. */
const MIN_SLICE_LENGTH = 13

/** Every row starts with the time at which it expires. */
export const EXPIRY_CELL = 0

/** The keys of one rank in one table, oldest first. */
export class Shelf {
  readonly rowOf: Map<string, number> = new Map()
  readonly rank: number
  readonly rows: Rows
  /** Whether expiry is on the wall clock. */
  readonly followsWall: boolean
  // Kept between calls: a new iterator would walk over every deleted key again.
  #oldest: Iterator<string> | undefined

  constructor(rank: number, rows: Rows, followsWall: boolean) {
    this.rank = rank
    this.rows = rows
    this.followsWall = followsWall
  }

  expiryOf(row: number): number {
    return cell(this.rows.page(row), this.rows.offset(row) + EXPIRY_CELL)
  }

  /** The shelf must not be empty, and the caller must remove the key. */
  nextOldest(): string {
    this.#oldest ??= this.rowOf.keys()
    return this.#oldest.next().value
  }

  /** An idle iterator keeps alive every hash table that its map has outgrown. */
  forgetPosition(): void {
    this.#oldest = undefined
  }
}

export interface Now {
  steady: number
  wall: number
}

/** Every key of a store: counts them, sweeps out the expired and chooses which to drop. */
export class Shelves {
  size = 0
  readonly #stocked = Array.from({ length: RANK_COUNT }, () => ({ size: 0, shelves: new Set<Shelf>() }))
  readonly #now: Now
  readonly #sweeper = this.#sweepForever()
  #lastStocked: Shelf | undefined
  #lingerMs = 0

  constructor(now: Now) {
    this.#now = now
  }

  put(shelf: Shelf, subject: string, row: number): void {
    // A copy: a string cut from a header would keep the whole header in memory.
    shelf.rowOf.set(subject.length < MIN_SLICE_LENGTH ? subject : JSON.parse(JSON.stringify(subject)), row)
    this.#count(shelf, 1)
    this.#lastStocked = shelf
  }

  /** Takes a key off its shelf, leaving its row for another. */
  lift(shelf: Shelf, subject: string): void {
    shelf.rowOf.delete(subject)
    this.#count(shelf, -1)
  }

  discard(shelf: Shelf, subject: string, row: number): void {
    this.lift(shelf, subject)
    shelf.rows.free(row)
  }

  /** Looks at the next few keys, and discards those that expired at least `lingerMs` ago. */
  sweep(steps: number, lingerMs: number): void {
    this.#lingerMs = lingerMs
    for (let left = Math.min(steps, this.size); left > 0; left--) this.#sweeper.next()
  }

  /** Drops the key that matters least. Returns its rank, or nothing if it had expired anyway. */
  evict(maxKeys: number): number | undefined {
    const share = Math.ceil(maxKeys * SHARE_PER_RANK)
    const stock =
      this.#stocked.find(({ size }, rank) => rank < Rank.pinned && size > share) ??
      this.#stocked.find(({ size }) => size > 0)
    if (!stock) return undefined
    // A flood pays for its own room where it can, not a quieter limit.
    const last = this.#lastStocked
    const shelf = last && last.rowOf.size > 1 && stock.shelves.has(last) ? last : largest(stock.shelves)
    const subject = shelf.nextOldest()
    const row = shelf.rowOf.get(subject) as number
    const live = this.#expiredForMs(shelf, row) < 0
    this.discard(shelf, subject, row)
    return live ? shelf.rank : undefined
  }

  #count(shelf: Shelf, change: 1 | -1): void {
    const stock = this.#stocked[shelf.rank] as { size: number; shelves: Set<Shelf> }
    this.size += change
    stock.size += change
    if (shelf.rowOf.size === 0) {
      stock.shelves.delete(shelf)
      shelf.forgetPosition()
    } else if (shelf.rowOf.size === 1) stock.shelves.add(shelf)
  }

  #expiredForMs(shelf: Shelf, row: number): number {
    return (shelf.followsWall ? this.#now.wall : this.#now.steady) - shelf.expiryOf(row)
  }

  *#sweepForever(): Generator<void> {
    for (;;) {
      for (const shelf of this.#stocked.flatMap(({ shelves }) => [...shelves])) {
        shelf.forgetPosition()
        for (const [subject, row] of shelf.rowOf) {
          if (this.#expiredForMs(shelf, row) >= this.#lingerMs) this.discard(shelf, subject, row)
          yield
        }
      }
      if (this.size === 0) yield
    }
  }
}

function largest(shelves: Set<Shelf>): Shelf {
  return [...shelves].reduce((best, shelf) => (shelf.rowOf.size > best.rowOf.size ? shelf : best))
}
