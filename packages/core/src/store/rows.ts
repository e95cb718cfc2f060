import type { Log } from '../meters/log.ts'
import { type Cells, cell } from '../meters/meter.ts'

const PAGE_BITS = 10
const PAGE_ROWS = 1 << PAGE_BITS
const NONE = -1

/**
 * Rows of numbers in typed arrays: no object per key for the garbage collector to walk,
 * and growth a page at a time, so that nothing is ever copied.
 */
export class Rows {
  readonly logs: Map<number, Log> = new Map()
  readonly #width: number
  #pages: Cells[] = []
  #allocated = 0
  #live = 0
  /** Free rows form a list through their first cell. */
  #firstFree = NONE

  constructor(width: number) {
    this.#width = width
  }

  page(row: number): Cells {
    return this.#pages[row >> PAGE_BITS] as Cells
  }

  offset(row: number): number {
    return (row & (PAGE_ROWS - 1)) * this.#width
  }

  allocate(): number {
    this.#live++
    const row = this.#firstFree
    if (row !== NONE) {
      this.#firstFree = cell(this.page(row), this.offset(row))
      return row
    }
    if (this.#allocated === this.#pages.length * PAGE_ROWS) this.#pages.push(new Float64Array(PAGE_ROWS * this.#width))
    return this.#allocated++
  }

  free(row: number): void {
    this.logs.delete(row)
    this.page(row)[this.offset(row)] = this.#firstFree
    this.#firstFree = row
    if (--this.#live > 0) return
    this.#pages.length = 1
    this.#allocated = 0
    this.#firstFree = NONE
  }
}
