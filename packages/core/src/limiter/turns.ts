import { isPending, type MaybePromise } from '../maybe-async.ts'
import { after } from '../timers.ts'
import type { Verdict } from './decision.ts'

/** Resolves after `ms`, or when `wakeOn` calls back. Rejects if `signal` aborts. */
function pause(ms: number, signal: AbortSignal | undefined, wakeOn?: (wake: () => void) => () => void): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted()
    const end = (): void => {
      cancel()
      stopListening?.()
      signal?.removeEventListener('abort', end)
      if (signal?.aborted) reject(signal.reason)
      else resolve()
    }
    const cancel = after(ms, end)
    const stopListening = wakeOn?.(end)
    signal?.addEventListener('abort', end)
  })
}

/** A place in line. Each waits for the one ahead, so that a refill wakes one waiter and not all of them. */
interface Place {
  wake?: (() => void) | undefined
}

/** The lines that `acquire` waits in. */
export class Turns {
  readonly #lines = new Map<string, Set<Place>>()
  readonly #sleepers = new Set<() => void>()

  /** Wakes the head of every line, since a slot comes free at no time that could have been foretold. */
  readonly slotFreed = (): void => {
    for (const wake of [...this.#sleepers]) wake()
  }

  /** Asks until admitted. Returns the refusal if that cannot happen within `maxWaitMs`. */
  async wait(
    key: string,
    ask: () => MaybePromise<Verdict>,
    maxWaitMs: number,
    signal: AbortSignal | undefined,
  ): Promise<Verdict> {
    signal?.throwIfAborted()
    const deadline = performance.now() + maxWaitMs
    const leftMs = (): number => Math.max(0, Math.ceil(deadline - performance.now()))
    const decision = await this.#inLine(key, leftMs, signal, () => this.#askUntilAdmitted(ask, leftMs, signal))
    if (!decision.allowed) return decision

    try {
      if (decision.delayMs > 0) await pause(decision.delayMs, signal)
      signal?.throwIfAborted()
      return decision
    } catch (reason) {
      // A place in a leaky bucket's queue stays spent: giving it back would put two requests on one place.
      await Promise.all([decision.delayMs === 0 && decision.refund(), decision.release()])
      throw reason
    }
  }

  async #inLine<T>(
    key: string,
    leftMs: () => number,
    signal: AbortSignal | undefined,
    work: () => Promise<T>,
  ): Promise<T> {
    const line = this.#lines.get(key) ?? new Set()
    const place: Place = {}
    this.#lines.set(key, line.add(place))
    try {
      if (line.size > 1) {
        await pause(leftMs(), signal, (wake) => {
          place.wake = wake
          return () => (place.wake = undefined)
        })
      }
      return await work()
    } finally {
      const wasHead = headOf(line) === place
      line.delete(place)
      if (line.size === 0) this.#lines.delete(key)
      else if (wasHead) headOf(line)?.wake?.()
    }
  }

  async #askUntilAdmitted(
    ask: () => MaybePromise<Verdict>,
    leftMs: () => number,
    signal: AbortSignal | undefined,
  ): Promise<Verdict> {
    for (;;) {
      let freedMeanwhile = false
      const note = (): void => {
        freedMeanwhile = true
      }
      const answer = ask()
      if (isPending(answer)) this.#sleepers.add(note)
      // Not awaited where it need not be, so that no one queues behind a place that is about to be given back.
      const decision = isPending(answer) ? await answer.finally(() => this.#sleepers.delete(note)) : answer
      if (decision.allowed) return withdrawIfLate(decision, leftMs())
      if (decision.retryAfterMs === Infinity || decision.outcome === 'banned') return decision

      const { waitsForSlot } = decision
      if (waitsForSlot ? leftMs() === 0 : decision.retryAfterMs > leftMs()) return decision
      if (!waitsForSlot) await pause(decision.retryAfterMs, signal)
      else if (!freedMeanwhile) {
        await pause(Math.min(decision.retryAfterMs, leftMs()), signal, (wake) => {
          this.#sleepers.add(wake)
          return () => this.#sleepers.delete(wake)
        })
      }
    }
  }
}

async function withdrawIfLate(decision: Verdict, leftMs: number): Promise<Verdict> {
  if (decision.delayMs <= leftMs) return decision
  await Promise.all([decision.refund(), decision.release()])
  return decision.withdrawn(decision.delayMs - leftMs)
}

const headOf = (line: Set<Place>): Place | undefined => line.values().next().value
