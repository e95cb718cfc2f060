import { type Call, groupOf } from './call.ts'
import type { Batch, Courier } from './courier.ts'
import { Outage } from './outage.ts'
import { Stopwatch } from './stopwatch.ts'

/** Enough to share the cost of a round trip, and few enough that Redis works on one batch while we fill the next. */
const CALLS_PER_BATCH = 32

/** Calls that were made in one turn of the event loop, and when they began to wait. */
interface Turn {
  since: number
}

/** The traffic to one Redis server: batches it, watches for answers, and refuses it at once during an outage. */
export class Link {
  readonly #courier: Courier
  readonly #onChange: (error: unknown) => void
  readonly #stopwatch: Stopwatch
  /** By slot. */
  readonly #unsent = new Map<number, Call[]>()
  readonly #inFlight = new Map<Batch, Turn>()
  /** The turn of the unsent calls. It lasts for as long as the client is not ready. */
  #turn: Turn | undefined
  #outage: Outage | undefined
  #onIdle: (() => void)[] = []
  #resting = false

  constructor(courier: Courier, onChange: (error: unknown) => void) {
    this.#courier = courier
    this.#onChange = onChange
    this.#stopwatch = new Stopwatch(courier.timeoutMs, () => (this.#outage ? this.#outage.tick() : this.#tick()))
  }

  get up(): boolean {
    return !this.#outage
  }

  submit(call: Call): void {
    if (this.#outage) {
      this.#outage.missed(call)
      call.reject(this.#outage.error)
      return
    }
    if (!this.#turn) {
      this.#turn = { since: this.#stopwatch.elapsedMs }
      this.#stopwatch.start()
      setImmediate(this.#endTurn)
    }
    const calls = this.#unsent.get(call.slot)
    if (!calls) this.#unsent.set(call.slot, [call])
    else if (calls.push(call) >= CALLS_PER_BATCH && this.#courier.connection.ready) this.#dispatch(calls, this.#turn)
  }

  /** Waits for the calls under way, which is never longer than the timeout, and stops probing. */
  async rest(): Promise<void> {
    this.#resting = true
    if (!this.#isIdle) await new Promise<void>((resolve) => this.#onIdle.push(resolve))
    if (this.#resting && this.#isIdle) this.#stopwatch.stop()
  }

  wake(): void {
    this.#resting = false
    if (!this.#outage) return
    this.#stopwatch.start()
    this.#stopwatch.background()
  }

  get #isIdle(): boolean {
    return !this.#turn && this.#inFlight.size === 0
  }

  readonly #endTurn = (): void => {
    const turn = this.#turn
    const { connection } = this.#courier
    if (!turn) return
    if (connection.ready) {
      for (const calls of this.#unsent.values()) this.#dispatch(calls, turn)
      this.#turn = undefined
    } else if (connection.ended) this.#fail(new Error('The connection is closed.'))
  }

  #dispatch(calls: Call[], turn: Turn): void {
    const first = calls[0] as Call
    this.#unsent.delete(first.slot)
    for (let start = 0, end = 1; end <= calls.length; end++) {
      // A batch happens at one instant.
      if (end < calls.length && end - start < CALLS_PER_BATCH && calls[end]?.now === calls[start]?.now) continue
      const batch = this.#courier.pack(calls.slice(start, end), first.slot, groupOf(first))
      start = end
      this.#inFlight.set(batch, turn)
      this.#send(batch, turn)
    }
  }

  #send(batch: Batch, turn: Turn): void {
    this.#courier.send(batch).then(
      (reply) => {
        if (!this.#inFlight.has(batch)) return
        if (!reply) return this.#send(batch, turn)
        // The rest of a burst has been waiting for this batch, and not for a Redis that is in trouble.
        if (turn !== this.#turn) turn.since = this.#stopwatch.elapsedMs
        this.#inFlight.delete(batch)
        this.#courier.release(batch)
        for (const { entries, observe, resolve } of batch.calls)
          resolve(entries.map((entry) => reply.read(entry, observe)))
      },
      (error) => this.#inFlight.has(batch) && this.#fail(error),
    )
  }

  #tick(): void {
    this.#endTurn()
    const waiting = [...this.#inFlight.values(), ...(this.#turn ? [this.#turn] : [])]
    if (waiting.length === 0) {
      this.#stopwatch.stop()
      this.#noteIdle()
    } else if (waiting.some(({ since }) => this.#stopwatch.hasRunOut(since))) {
      const { connection, timeoutMs } = this.#courier
      this.#fail(connection.lastError ?? new Error(`No answer within ${timeoutMs} ms`))
    }
  }

  /** One failure is an outage. The first probe follows at once, so a mere blip costs a few milliseconds of one. */
  #fail(error: unknown): void {
    const [batches, unsent] = [[...this.#inFlight.keys()], [...this.#unsent.values()].flat()]
    const calls = [...batches.flatMap((batch) => batch.calls), ...unsent]
    const outage = new Outage(error, calls[0] as Call, this.#courier, this.#stopwatch, () => this.#recovered())
    for (const batch of batches) outage.doubt(batch)
    for (const call of unsent) outage.missed(call)

    this.#outage = outage
    this.#inFlight.clear()
    this.#unsent.clear()
    this.#turn = undefined
    if (this.#resting) this.#stopwatch.stop()
    else this.#stopwatch.background()
    this.#onChange(error)
    for (const call of calls) call.reject(error)
    this.#noteIdle()
  }

  #recovered(): void {
    this.#outage = undefined
    this.#stopwatch.stop()
    this.#onChange(undefined)
  }

  #noteIdle(): void {
    for (const resolve of this.#onIdle.splice(0)) resolve()
  }
}
