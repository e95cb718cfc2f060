import type { Reading } from './headers.ts'

const FIRST_BACKOFF_MS = 1000
const MAX_BACKOFF_MS = 60_000
const IDEMPOTENT = /^(GET|HEAD|OPTIONS|PUT|DELETE)$/

/** How long a response asks the client to stay away, or `undefined` if it is no refusal. `attempt` counts from 1. */
export function refusalWaitMs(status: number, reading: Reading, attempt: number): number | undefined {
  const { remaining, resetMs, retryAfterMs } = reading
  const spent = remaining === 0
  if (status !== 429 && status !== 403 && status !== 503) return undefined
  if (retryAfterMs !== undefined) return retryAfterMs
  if (status === 503 || (status === 403 && !spent)) return undefined
  return spent && resetMs ? resetMs : backoffMs(attempt)
}

/** A 503 may come from a gateway after the work was done, so only a call that is safe to repeat is repeated. */
export function mayRetry(status: number, method: string): boolean {
  return status !== 503 || IDEMPOTENT.test(method)
}

/** Exponential, with full jitter. */
function backoffMs(attempt: number): number {
  return Math.round(Math.random() * Math.min(MAX_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (attempt - 1)))
}
