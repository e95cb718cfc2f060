import { blank, type Entry, type Observer, type Reading, resize } from '@headgate/core/internal'

/** In place of Redis's time. */
const BROKE_OFF = 0
/** The first byte of each part of a reading. */
const PARTS = { noRecord: 0, narrow: 1, wide: 2, wait: 3, overridden: 4 }

const cells = new Float64Array(5)

/** What the script returned. `main.lua`, `driver.lua` and `record.lua` give the format. */
export class Reply {
  readonly serial: number
  readonly redisNow: number
  readonly #now: number
  readonly #view: DataView
  #offset = 0

  constructor(bytes: Buffer) {
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
    this.serial = this.#double()
    this.redisNow = this.#double()
    this.#now = this.#double()
  }

  /** Whether an error stopped the batch. Then only the calls before it have readings. */
  get brokeOff(): boolean {
    return this.redisNow === BROKE_OFF
  }

  /** Whether any are still to be read. */
  get hasReadings(): boolean {
    return this.#offset < this.#view.byteLength
  }

  /** Call it for each entry that was sent, in order. */
  read(entry: Entry, observe?: Observer): Reading {
    let { budget } = entry
    let overrideMs = 0
    let waitMs = 0
    if (this.#takes(PARTS.overridden)) {
      budget = resize(budget, this.#double())
      overrideMs = this.#double()
    }
    if (this.#takes(PARTS.wait)) waitMs = this.#double()

    const { meter } = budget
    const state = this.#takes(PARTS.noRecord) ? blank(meter, this.#now) : meter.unpack(cells, 0, this.#record())
    const reading = { budget, state, waitMs }
    observe?.(entry, reading, overrideMs)
    return reading
  }

  /** Fills `cells`, and returns the record's time. */
  #record(): number {
    const view = this.#view
    const start = this.#offset
    if (view.getUint8(start) === PARTS.narrow) {
      for (let i = 0; i < 3; i++) cells[i] = view.getUint32(start + 15 + 4 * i, true)
      this.#offset += 27
      return view.getUint32(start + 5, true) + view.getUint16(start + 9, true) * 2 ** 32
    }
    for (let i = 0; i < 5; i++) cells[i] = view.getFloat64(start + 25 + 8 * i, true)
    this.#offset += 65
    return view.getFloat64(start + 9, true)
  }

  #takes(part: number): boolean {
    const isNext = this.#view.getUint8(this.#offset) === part
    if (isNext) this.#offset++
    return isNext
  }

  #double(): number {
    this.#offset += 8
    return this.#view.getFloat64(this.#offset - 8, true)
  }
}
