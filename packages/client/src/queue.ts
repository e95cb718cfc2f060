import { HeadgateError } from '@headgate/core/internal/rate'

/** What the client needs of a limiter's decision. */
export interface Admission {
  readonly allowed: boolean
  release?(): unknown
}

/** Asks a limiter for one call's admission. Rejects if there is none to be had. */
export type Admit = (signal: AbortSignal | undefined) => Promise<Admission>

/** Starts calls in order. It has a timer only while a call is waiting. */
export interface Queue {
  /** Starts `task` when its turn comes, telling it the time and how many calls wait behind it. */
  run<Result>(ticket: Ticket, task: (now: number, behind: number) => Promise<Result>): Promise<Result>
  /** Starts what is due. Call it whenever `readyAt` may have moved. */
  advance(): void
}

/** A call that comes back with the same ticket gets its old place, even in a full queue. */
export interface Ticket {
  readonly signal: AbortSignal | undefined
  place?: number
}

export interface QueueRules {
  readonly maxQueue: number
  /** The least time between two starts. */
  readonly intervalMs: number
}

interface Waiter {
  readonly place: number
  readonly signal: AbortSignal | undefined
  readonly start: (now: number) => void
  readonly reject: (reason: unknown) => void
  admission?: Promise<Admission>
}

/** A longer timer fires at once. */
const MAX_TIMER_MS = 2 ** 31 - 1
/** Timers fire a little late. Making up for that much keeps fast rates true without letting a stall become a burst. */
const MAX_CATCH_UP_MS = 4

export function queueFull(message: string, options?: ErrorOptions): HeadgateError {
  return new HeadgateError('QUEUE_FULL', [{ path: '', message }], options)
}

/** `readyAt` says when the call at the front may start, on the clock of `performance.now()`. */
export function createQueue(
  { maxQueue, intervalMs }: QueueRules,
  admit?: Admit,
  readyAt: (now: number) => number = () => 0,
): Queue {
  let waiting: Waiter[] = []
  let places = 0
  let nextStartAt = -Infinity
  let timer: ReturnType<typeof setTimeout> | undefined
  let admitting = false

  function advance(): void {
    for (;;) {
      clearTimeout(timer)
      const [front] = waiting
      if (!front || admitting) return

      const now = performance.now()
      const waitMs = Math.max(nextStartAt, readyAt(now)) - now
      if (waitMs > 0) {
        timer = setTimeout(advance, Math.min(Math.ceil(waitMs), MAX_TIMER_MS))
        return
      }
      // The limiter is asked last, so that its admissions are not saved up behind a pause and spent in a bunch.
      if (admit && !front.admission) {
        void seekAdmission(front, admit)
        return
      }
      nextStartAt = (now - nextStartAt > MAX_CATCH_UP_MS ? now : nextStartAt) + intervalMs
      remove(front)
      front.start(now)
    }
  }

  async function seekAdmission(waiter: Waiter, admit: Admit): Promise<void> {
    admitting = true
    try {
      waiter.admission = admit(waiter.signal)
      await waiter.admission
    } catch (error) {
      remove(waiter)
      waiter.reject(error)
    }
    admitting = false
    advance()
  }

  function remove(waiter: Waiter): void {
    const { signal } = waiter
    const index = waiting.indexOf(waiter)
    if (index >= 0) waiting.splice(index, 1)
    if (signal && !waiting.some((other) => other.signal === signal)) signal.removeEventListener('abort', dropAborted)
  }

  function dropAborted(): void {
    for (const { signal, reject } of waiting) if (signal?.aborted) reject(signal.reason)
    waiting = waiting.filter(({ signal }) => !signal?.aborted)
    advance()
  }

  return {
    advance,
    async run(ticket, task) {
      const { signal } = ticket
      if (signal?.aborted) throw signal.reason
      if (ticket.place === undefined && waiting.length >= maxQueue) {
        throw queueFull(`${maxQueue} calls are waiting. Make fewer calls at once, or raise maxQueue.`)
      }
      ticket.place ??= places++
      const { place } = ticket
      let waiter: Waiter | undefined
      try {
        return await new Promise((resolve, reject) => {
          waiter = { place, signal, reject, start: (now) => resolve(task(now, waiting.length)) }
          waiting.splice(waiting.findLastIndex((other) => other.place < place) + 1, 0, waiter)
          // The same listener is added only once, however many calls share the signal.
          signal?.addEventListener('abort', dropAborted)
          advance()
        })
      } finally {
        // However the call ended, its concurrency slot goes back, even one that is granted after an abort.
        waiter?.admission?.then((admission) => admission.release?.()).catch(() => {})
      }
    },
  }
}
