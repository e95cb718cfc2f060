import { type Entry, type Observer, type Reading, resize } from '@headgate/core/internal'

const HEADER_DOUBLES = 3
/** In place of a whole reading: a penalty record that is not there. */
const CLEAN = -1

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
    const { budget } = entry
    const { meter } = budget
    const waitMs = this.#next()
    let reading: Reading
    let overrideMs = 0

    if (waitMs === CLEAN) reading = { budget, state: meter.blank(this.#now), waitMs: 0 }
    else {
      const at = this.#next()
      overrideMs = this.#next()
      for (let i = 0; i < meter.width; i++) cells[i] = this.#next()
      const state = meter.unpack(cells, 0, at)
      reading = { budget: overrideMs > 0 ? resize(budget, this.#next()) : budget, state, waitMs }
    }
    observe?.(entry, reading, overrideMs)
    return reading
  }

  #next(): number {
    this.#offset += 8
    return this.#view.getFloat64(this.#offset - 8, true)
  }
}
