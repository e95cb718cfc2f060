import { correction, type Entry, isAdmitted, isCorrection, type Reading, spends } from '@headgate/core/internal'
import { type Call, groupOf } from './call.ts'
import type { Batch, Courier } from './courier.ts'
import type { Place } from './layout.ts'
import type { Reply } from './reply.ts'
import type { Stopwatch } from './stopwatch.ts'

const RETRY_MS = 100
/** Probes pile up on a frozen connection, so one that has no answer is not repeated sooner than this. */
const UNANSWERED_RETRY_MS = 2000

/**
 * The way back from a failure. It learns what became of each batch that got no answer, gives back what those took
 * and delivers the corrections that were missed. It is over when Redis has done that, and taken a write in time.
 */
export class Outage {
  readonly error: unknown
  readonly #courier: Courier
  readonly #stopwatch: Stopwatch
  readonly #onOver: () => void
  /** Where to probe when there is nothing to deliver. */
  readonly #first: Call
  readonly #inDoubt: Batch[] = []
  readonly #owed: Call[] = []
  #attempts = 0
  #nextAttemptAt = 0

  constructor(error: unknown, first: Call, courier: Courier, stopwatch: Stopwatch, onOver: () => void) {
    this.error = error
    this.#first = first
    this.#courier = courier
    this.#stopwatch = stopwatch
    this.#onOver = onOver
  }

  /** Takes over a batch that may have run, or may yet. */
  doubt(batch: Batch): void {
    this.#inDoubt.push(batch)
  }

  /** Takes over a call that did not run. Only a correction is still wanted. */
  missed(call: Call): void {
    if (isCorrection(call.entries[0] as Entry)) this.#owed.push(call)
  }

  /** Tries again if it is time to. */
  tick(): void {
    if (this.#stopwatch.elapsedMs >= this.#nextAttemptAt && this.#courier.connection.ready) void this.attempt()
  }

  /** Tries now, in place of any attempt that is still waiting. */
  async attempt(): Promise<void> {
    const attempt = ++this.#attempts
    const isLatest = (): boolean => attempt === this.#attempts
    this.#nextAttemptAt = this.#stopwatch.elapsedMs + UNANSWERED_RETRY_MS
    this.#courier.connection.lookForFailover()
    const recovered = await this.#recover(isLatest).catch(() => false)
    if (!isLatest()) return
    this.#nextAttemptAt = this.#stopwatch.elapsedMs + RETRY_MS
    if (recovered && this.#owed.length === 0) this.#onOver()
  }

  async #recover(isLatest: () => boolean): Promise<boolean> {
    const courier = this.#courier
    for (let batch = this.#inDoubt[0]; batch; batch = this.#inDoubt[0]) {
      const reply = await courier.recall(batch)
      if (!reply || !isLatest()) return false
      this.#resolve(batch, reply)
      this.#inDoubt.shift()
      courier.release(batch)
    }

    do {
      const next = this.#owed[0] ?? this.#first
      const batch = courier.pack(this.#owed.splice(0, 1), next.slot, groupOf(next))
      const sentAt = this.#stopwatch.elapsedMs
      this.#inDoubt.push(batch)
      const reply = await courier.send(batch)
      if (!reply || !isLatest()) return false
      this.#inDoubt.pop()
      courier.release(batch)
      if (this.#stopwatch.hasRunOut(sentAt)) return false
    } while (this.#owed.length > 0)
    return true
  }

  #resolve({ calls, rememberedUntil }: Batch, reply: Reply): void {
    for (const call of calls) {
      if (reply.hasReadings) this.#giveBack(call, reply)
      // Past the lane's memory there is no telling, and a lost correction is better than one made twice.
      else if (performance.now() < rememberedUntil) this.missed(call)
    }
  }

  /** The request was answered without Redis, and what it spent there is written back with the rest. */
  #giveBack(call: Call, reply: Reply): void {
    const readings = call.entries.map((entry) => reply.read(entry))
    if (!isAdmitted(call.entries, readings)) return
    const [entries, places]: [Entry[], Place[]] = [[], []]
    call.entries.forEach((entry, i) => {
      const reading = readings[i] as Reading
      if (!spends(entry, reading)) return
      entries.push(correction(entry, -entry.amount, reading.state.at))
      places.push(call.places[i] as Place)
    })
    if (entries.length > 0) this.#owed.push({ ...call, entries, places })
  }
}
