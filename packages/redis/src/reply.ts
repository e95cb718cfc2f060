import { blank, type Entry, type Observer, type Reading, resize } from '@headgate/core/internal'

const HEADER_DOUBLES = 3
/** In the place of a reading's wait. */
const MARKS = { noRecord: -1, dated: -2, overridden: -3 }

const cells = new Float64Array(8)

/** What the script returned. `main.lua` and `driver.lua` give the format. */
export class Reply {
  readonly serial: number
  readonly redisNow: number
  readonly #now: number
  readonly #view: DataView
  #offset = 0

  constructor(bytes: Buffer) {
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
    this.serial = this.#next()
    this.redisNow = this.#next()
    this.#now = this.#next()
  }

  get hasReadings(): boolean {
    return this.#view.byteLength > HEADER_DOUBLES * 8
  }

  /** Call it for each entry that was sent, in order. */
  read(entry: Entry, observe?: Observer): Reading {
    let { budget } = entry
    let [at, overrideMs, waitMs] = [this.#now, 0, this.#next()]
    if (waitMs === MARKS.overridden) {
      budget = resize(budget, this.#next())
      overrideMs = this.#next()
      waitMs = this.#next()
    }
    if (waitMs === MARKS.dated) {
      at = this.#next()
      waitMs = this.#next()
    }

    const { meter } = budget
    const hasRecord = waitMs !== MARKS.noRecord
    for (let i = 0; hasRecord && i < meter.width; i++) cells[i] = this.#next()
    const reading = {
      budget,
      state: hasRecord ? meter.unpack(cells, 0, at) : blank(meter, at),
      waitMs: Math.max(0, waitMs),
    }
    observe?.(entry, reading, overrideMs)
    return reading
  }

  #next(): number {
    this.#offset += 8
    return this.#view.getFloat64(this.#offset - 8, true)
  }
}
