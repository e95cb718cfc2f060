const MAX_TICK_MS = 10

/**
 * Measures waiting, but not the time for which the event loop was blocked: a reply may have been
 * lying in the socket for all of that, and a busy process must not take itself for an outage.
 */
export class Stopwatch {
  /** Moves on only while it is running. */
  elapsedMs = 0
  readonly #timeoutMs: number
  readonly #tickMs: number
  readonly #onTick: () => void
  #timer: NodeJS.Timeout | undefined
  #tickedAt = 0

  constructor(timeoutMs: number, onTick: () => void) {
    this.#timeoutMs = timeoutMs
    this.#tickMs = Math.max(1, Math.min(MAX_TICK_MS, Math.floor(timeoutMs / 10)))
    this.#onTick = onTick
  }

  /** Whether a wait that began at `since` would be over the timeout by the next tick. */
  hasRunOut(since: number): boolean {
    return this.elapsedMs - since + this.#tickMs > this.#timeoutMs
  }

  start(): void {
    if (this.#timer) return
    this.#tickedAt = performance.now()
    this.#timer = setInterval(() => this.#tick(), this.#tickMs)
  }

  /** Goes on ticking, but lets the process exit. */
  background(): void {
    this.#timer?.unref()
  }

  stop(): void {
    clearInterval(this.#timer)
    this.#timer = undefined
  }

  #tick(): void {
    const now = performance.now()
    this.elapsedMs += Math.min(now - this.#tickedAt, 2 * this.#tickMs)
    this.#tickedAt = now
    this.#onTick()
  }
}
