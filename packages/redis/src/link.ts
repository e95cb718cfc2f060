import { type Call, ENTRIES_PER_CALL, groupOf } from './call.ts'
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
  readonly #onChange: (isBack: boolean, error?: unknown) => void
  readonly #stopwatch: Stopwatch
  /** By slot. */
  readonly #unsent = new Map<number, Call[]>()
  readonly #inFlight = new Map<Batch, Turn>()
  /** The turn of the unsent calls. It lasts for as long as the client is not ready. */
  #turn: Turn | undefined
  #outage: Outage | undefined
  readonly #onProgress: (() => void)[] = []
  #resting = false

  constructor(courier: Courier, onChange: (isBack: boolean, error?: unknown) => void) {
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

  /** Waits for the calls now under way, which is never longer than the timeout, and not for any that follow. */
  async drain(): Promise<void> {
    const turns = new Set(this.#waiting)
    while (this.#waiting.some((turn) => turns.has(turn))) {
      await new Promise<void>((resolve) => this.#onProgress.push(resolve))
    }
  }

  /** Probes now, if there is an outage and a connection. Waits no longer than the timeout. */
  async retry(): Promise<void> {
    const { connection, timeoutMs } = this.#courier
    const attempt = connection.ready && this.#outage?.attempt()
    if (!attempt) return
    await new Promise((resolve) => {
      const timer = setTimeout(resolve, timeoutMs)
      void attempt.then(() => resolve(clearTimeout(timer)))
    })
  }

  /** Stops probing. */
  rest(): void {
    this.#resting = true
    if (this.#waiting.length === 0) this.#stopwatch.stop()
  }

  wake(): void {
    this.#resting = false
    if (!this.#outage) return
    this.#stopwatch.start()
    this.#stopwatch.background()
  }

  get #waiting(): Turn[] {
    return this.#turn ? [...this.#inFlight.values(), this.#turn] : [...this.#inFlight.values()]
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
      const last = calls[end - 1] as Call
      const hasRoom = end - start < CALLS_PER_BATCH && last.entries.length < ENTRIES_PER_CALL
      // A batch happens at one instant.
      if (end < calls.length && hasRoom && calls[end]?.now === last.now) continue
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
    this.#noteProgress()
    // Ending the turn may have begun an outage, whose probes need the ticks.
    if (this.#outage) return
    const waiting = this.#waiting
    if (waiting.length === 0) this.#stopwatch.stop()
    else if (waiting.some(({ since }) => this.#stopwatch.hasRunOut(since))) {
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
    this.#onChange(false, error)
    for (const call of calls) call.reject(error)
    this.#noteProgress()
  }

  #recovered(): void {
    this.#outage = undefined
    this.#stopwatch.stop()
    this.#onChange(true)
  }

  #noteProgress(): void {
    for (const resolve of this.#onProgress.splice(0)) resolve()
  }
}
