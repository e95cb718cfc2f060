import type { Rows } from './rows.ts'
import { Rank, Shelf, type Shelves } from './shelves.ts'

/** Where a subject's row is. */
export interface Place {
  shelf: Shelf | undefined
  row: number
}

/** The subjects of one kind in one budget, each on the shelf of its rank. */
export class Table {
  readonly rows: Rows
  readonly followsWall: boolean
  /** Made with the first override, so that other budgets pay for no second look-up. */
  overrides: Table | undefined
  readonly #all: Shelves
  readonly #byRank: Shelf[]

  constructor(all: Shelves, rows: Rows, followsWall: boolean) {
    this.rows = rows
    this.followsWall = followsWall
    this.#all = all
    this.#byRank = Object.values(Rank).map((rank) => new Shelf(rank, rows, followsWall))
  }

  /** Fills in `place`, and says whether the subject has a row that is still good at `now`. */
  locate(subject: string, now: number, place: Place): boolean {
    for (const shelf of this.#byRank) {
      const row = shelf.rowOf.size === 0 ? undefined : shelf.rowOf.get(subject)
      if (row === undefined) continue
      place.shelf = shelf
      place.row = row
      return shelf.expiryOf(row) > now
    }
    place.shelf = undefined
    return false
  }

  /** Gives the subject a row if it has none, and files it under `rank`. */
  file(subject: string, place: Place, rank: number): void {
    const shelf = this.#byRank[rank] as Shelf
    if (place.shelf === shelf) return
    if (place.shelf) this.#all.lift(place.shelf, subject)
    else place.row = this.rows.allocate()
    this.#all.put(shelf, subject, place.row)
    place.shelf = shelf
  }

  delete(subject: string, place: Place): void {
    if (place.shelf) this.#all.discard(place.shelf, subject, place.row)
    place.shelf = undefined
  }
}
