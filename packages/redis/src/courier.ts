import { randomBytes } from 'node:crypto'
import type { Call } from './call.ts'
import type { Connection } from './connection.ts'
import type { Layout } from './layout.ts'
import { RemoteClock } from './remote-clock.ts'
import { Reply } from './reply.ts'
import { encode, type Request } from './request.ts'

/** Calls of one slot, on their way to Redis as one script call. `main.lua` says what a lane is for. */
export interface Batch {
  readonly calls: readonly Call[]
  readonly slot: number
  readonly lane: string
  readonly serial: number
  /** On `performance.now()`. Until then the lane is sure to remember the batch, if it ran. */
  rememberedUntil: number
}

/** A burst opens many lanes, and each holds a reply. Beyond this many, an idle one is deleted. */
const IDLE_LANES_PER_SLOT = 8

/** Carries batches to Redis, in such a way that none can run twice. */
export class Courier {
  readonly connection: Connection
  readonly timeoutMs: number
  readonly #layout: Layout
  readonly #redisClock = new RemoteClock()
  readonly #sender = randomBytes(9).toString('base64url')
  readonly #idleLanes = new Map<number, string[]>()
  #serial = 0

  constructor(connection: Connection, layout: Layout, timeoutMs: number) {
    this.connection = connection
    this.timeoutMs = timeoutMs
    this.#layout = layout
  }

  redisNow(): number {
    return this.#redisClock.now()
  }

  /** `group` is any that is in the slot. */
  pack(calls: readonly Call[], slot: number, group: number): Batch {
    const serial = ++this.#serial
    const lane = this.#idleLanes.get(slot)?.pop() ?? this.#layout.lane(group, `${this.#sender}:${serial}`)
    return { calls, slot, lane, serial, rememberedUntil: 0 }
  }

  /** Resolves to nothing if the batch did not run and may be sent again: it came late, or with the wrong calendar. */
  send(batch: Batch): Promise<Reply | undefined> {
    const sentAt = performance.now()
    const request = this.#request(batch, batch.calls)
    batch.rememberedUntil = sentAt + request.laneMs
    return this.connection.run(request.keys, request.bytes).then((bytes) => {
      const reply = new Reply(bytes)
      if (reply.brokeOff) throw new Error('The script failed, and its error was lost with the connection.')
      this.#redisClock.learn(reply.redisNow, sentAt)
      return reply.serial === batch.serial ? reply : undefined
    })
  }

  /** Stops a batch from running. The reply has readings if it ran already. Nothing means: ask again. */
  async recall(batch: Batch): Promise<Reply | undefined> {
    const sentAt = performance.now()
    const request = this.#request(batch, [])
    const reply = new Reply(await this.connection.run(request.keys, request.bytes))
    if (reply.serial === batch.serial) return reply
    if (!reply.brokeOff) this.#redisClock.learn(reply.redisNow, sentAt)
    return undefined
  }

  /** Frees the lane of a batch whose fate is known. */
  release({ slot, lane }: Batch): void {
    const idle = this.#idleLanes.get(slot) ?? []
    this.#idleLanes.set(slot, idle)
    if (idle.length < IDLE_LANES_PER_SLOT) idle.push(lane)
    else void this.connection.discard(lane)
  }

  #request({ lane, serial }: Batch, calls: readonly Call[]): Request {
    return encode(this.#layout, calls, { lane, serial, redisNow: this.#redisClock.now(), timeoutMs: this.timeoutMs })
  }
}
