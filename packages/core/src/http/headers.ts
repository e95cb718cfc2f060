import type { ServerResponse } from 'node:http'
import { MAX_COUNT } from '../config/rate.ts'
import type { HeaderFormat } from '../config/types.ts'
import { isShown, type Line, linesOf, statusOf, type Verdict } from '../limiter/decision.ts'

export type SetHeader = (name: string, value: string) => void

const DEFAULT_FORMATS: readonly HeaderFormat[] = ['x-ratelimit']
const OUR_HEADERS = [
  'X-RateLimit-Limit',
  'X-RateLimit-Remaining',
  'X-RateLimit-Reset',
  'RateLimit-Limit',
  'RateLimit-Remaining',
  'RateLimit-Reset',
  'RateLimit',
  'RateLimit-Policy',
  'Retry-After',
]
/** Within this, the store's clock is taken as the wall clock, so that a window's end stays a whole second. */
const CLOCK_TOLERANCE_MS = 1000

/** One limit, as the client is told of it. */
interface Told {
  readonly line: Line
  readonly limit: number
  readonly remaining: number
  readonly resetMs: number
  /** For the limit that refused, the wait, since the IETF's reset should agree with Retry-After. */
  readonly waitMs: number
}

const seconds = (ms: number): number => Math.ceil(ms / 1000)

/** Whole seconds, at least 1. Nothing if waiting will not help. */
export function retryAfterSeconds({ allowed, retryAfterMs }: Verdict): number | undefined {
  return allowed || retryAfterMs === Infinity ? undefined : Math.max(1, seconds(retryAfterMs))
}

export function writeHeaders(decision: Verdict, formats: readonly HeaderFormat[] | undefined, set: SetHeader): void {
  const retryAfter = retryAfterSeconds(decision)
  if (retryAfter !== undefined) set('Retry-After', String(retryAfter))

  const all = toldOf(decision)
  if (all.length === 0) return
  const tightest = all.find(({ line }) => line.name === decision.refusedBy) ?? all.reduce(tighter)
  const { limit, remaining } = tightest

  for (const format of formats ?? DEFAULT_FORMATS) {
    if (format === 'x-ratelimit') {
      set('X-RateLimit-Limit', String(limit))
      set('X-RateLimit-Remaining', String(remaining))
      set('X-RateLimit-Reset', String(resetEpochSeconds(tightest)))
    } else if (format === 'draft-8') {
      set(
        'RateLimit',
        all.map((told) => `${quoted(told.line.name)};r=${told.remaining};t=${seconds(told.waitMs)}`).join(', '),
      )
      set('RateLimit-Policy', all.map(namedPolicy).join(', '))
    } else {
      const reset = seconds(tightest.waitMs)
      if (format === 'draft-7') set('RateLimit', `limit=${limit}, remaining=${remaining}, reset=${reset}`)
      else {
        set('RateLimit-Limit', String(limit))
        set('RateLimit-Remaining', String(remaining))
        set('RateLimit-Reset', String(reset))
      }
      const policies = formats?.includes('draft-8') ? '' : numberedPolicies(all, tightest)
      if (policies) set('RateLimit-Policy', policies)
    }
  }
}

/** Removes what a limiter above has written, which may be in another format and is now out of date. */
export function clearHeaders(response: ServerResponse): void {
  for (const name of OUR_HEADERS) response.removeHeader(name)
}

/** Lets a page's script read our headers, if the response is a CORS one. */
export function exposeHeaders(response: ServerResponse): void {
  if (!response.hasHeader('access-control-allow-origin')) return
  const exposed = String(response.getHeader('access-control-expose-headers') ?? '')
    .split(/\s*,\s*/)
    .filter(Boolean)
  const known = new Set(exposed.map((name) => name.toLowerCase()))
  const ours = OUR_HEADERS.filter((name) => response.hasHeader(name))
  // A client needs the server's Date to read an epoch reset without trusting its own clock.
  const missing = (ours.length > 0 ? [...ours, 'Date'] : []).filter((name) => !known.has(name.toLowerCase()))
  if (missing.length > 0) response.setHeader('Access-Control-Expose-Headers', [...exposed, ...missing].join(', '))
}

/** What everyone shares is the server's business, unless it refused or there is nothing else to tell. */
function toldOf(decision: Verdict): Told[] {
  let lines = linesOf(decision.receipt).filter(isShown)
  if (lines.length > 1) {
    const own = lines.filter(({ limit, reading }) => limit.spec.by !== 'all' || reading.waitMs > 0)
    if (own.length > 0) lines = own
  }
  const barred = decision.outcome === 'blocked' || decision.outcome === 'banned'
  const barredMs = barred && decision.retryAfterMs !== Infinity ? decision.retryAfterMs : 0

  return lines.map((line) => {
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
  })
}

function tighter(a: Told, b: Told): Told {
  return b.remaining < a.remaining || (b.remaining === a.remaining && b.resetMs > a.resetMs) ? b : a
}

function resetEpochSeconds({ line, resetMs }: Told): number {
  const { at } = line.reading.state
  const wall = line.receipt.issuer.store.wallNow()
  return seconds((Math.abs(wall - at) > CLOCK_TOLERANCE_MS ? wall : at) + resetMs)
}

/** A structured-field string holds printable ASCII, so anything else in a name, and `%` itself, is percent-encoded. */
function quoted(name: string): string {
  const printable = name.toWellFormed().replace(/[^ -~]+|%/g, encodeURIComponent)
  return `"${printable.replace(/["\\]/g, '\\$&')}"`
}

const isSlots = ({ line }: Told): boolean => line.limit.spec.algorithm === 'concurrency'
const windowOf = ({ line }: Told): string => `w=${seconds(line.reading.budget.windowMs)}`

function namedPolicy(told: Told): string {
  return `${quoted(told.line.name)};q=${told.limit};${isSlots(told) ? 'qu="concurrent-requests"' : windowOf(told)}`
}

/** Drafts 6 and 7 know a policy by its count, so no two may have the same; and each needs a window. */
function numberedPolicies(all: readonly Told[], tightest: Told): string {
  const byCount = new Map<number, Told>()
  for (const told of all)
    if (!isSlots(told) && (told === tightest || !byCount.has(told.limit))) byCount.set(told.limit, told)
  return [...byCount.values()].map((told) => `${told.limit};${windowOf(told)}`).join(', ')
}
