import { MAX_COUNT } from '../config/rate.ts'
import type { Verdict } from '../limiter/decision.ts'
import { isShown, type Line, statusOf } from '../limiter/lines.ts'

/** One limit, as the client is told of it. */
export interface Told {
  readonly line: Line
  readonly limit: number
  readonly remaining: number
  readonly resetMs: number
  /** For the limit that refused, the wait, since the IETF's reset should agree with Retry-After. */
  readonly waitMs: number
}

export const seconds = (ms: number): number => Math.ceil(ms / 1000)

/** What everyone shares is the server's business, unless it refused or there is nothing else to tell. */
const concernsCaller = (line: Line): boolean =>
  isShown(line) && (line.limit.spec.by !== 'all' || line.reading.waitMs > 0)
const toldAmong = (lines: readonly Line[]): typeof isShown => (lines.some(concernsCaller) ? concernsCaller : isShown)

export function toldOf(lines: readonly Line[], decision: Verdict): Told[] {
  return lines.filter(toldAmong(lines)).map((line) => tell(line, decision))
}

/** The limit that refused, or else the one with the least remaining. */
export function tightestOf(lines: readonly Line[], decision: Verdict): Told | undefined {
  const isTold = toldAmong(lines)
  let tightest: Told | undefined
  for (const line of lines) {
    if (!isTold(line)) continue
    const told = tell(line, decision)
    if (line.name === decision.refusedBy) return told
    if (!tightest || isTighter(told, tightest)) tightest = told
  }
  return tightest
}

function isTighter(one: Told, other: Told): boolean {
  return one.remaining < other.remaining || (one.remaining === other.remaining && one.resetMs > other.resetMs)
}

function tell(line: Line, { outcome, retryAfterMs }: Verdict): Told {
  const barred = outcome === 'blocked' || outcome === 'banned'
  const barredMs = barred && retryAfterMs !== Infinity ? retryAfterMs : 0
  const status = statusOf(line.name, line.reading)
  const resetMs = Math.max(status.resetMs, barredMs)
  const refusedMs = barred ? barredMs : line.reading.waitMs
  return {
    line,
    limit: Math.min(MAX_COUNT, status.limit),
    remaining: barred ? 0 : Math.min(MAX_COUNT, status.remaining),
    resetMs,
    waitMs: refusedMs > 0 && refusedMs !== Infinity ? refusedMs : resetMs,
  }
}
