import type { ServerResponse } from 'node:http'
import type { HeaderFormat } from '../config/types.ts'
import type { Verdict } from '../limiter/decision.ts'
import { linesOf } from '../limiter/lines.ts'
import { type HeaderSink, nodeHeaders } from './framework.ts'
import { ietfHeaders } from './ietf-headers.ts'
import { seconds, type Told, tightestOf, toldOf } from './told.ts'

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

/** Whole seconds, at least 1. Nothing if waiting will not help. */
export function retryAfterSeconds({ allowed, retryAfterMs }: Verdict): number | undefined {
  return allowed || retryAfterMs === Infinity ? undefined : Math.max(1, seconds(retryAfterMs))
}

export function writeHeaders<Reply>(
  decision: Verdict,
  sink: HeaderSink<Reply>,
  reply: Reply,
  formats: readonly HeaderFormat[] = DEFAULT_FORMATS,
): void {
  const retryAfter = retryAfterSeconds(decision)
  if (retryAfter !== undefined) sink.setHeader(reply, 'Retry-After', String(retryAfter))

  const lines = linesOf(decision.receipt)
  const tightest = tightestOf(lines, decision)
  if (!tightest) return
  for (const format of formats) {
    if (format === 'x-ratelimit') {
      // Node and Fastify look a name up in lower case, and converting it would cost as much as the decision.
      sink.setHeader(reply, 'x-ratelimit-limit', String(tightest.limit))
      sink.setHeader(reply, 'x-ratelimit-remaining', String(tightest.remaining))
      sink.setHeader(reply, 'x-ratelimit-reset', String(resetEpochSeconds(tightest)))
    } else {
      const headers = ietfHeaders(format, tightest, toldOf(lines, decision))
      // Draft 8 has its own use for the policy header.
      if (format !== 'draft-8' && formats.includes('draft-8')) headers['RateLimit-Policy'] = ''
      for (const [name, value] of Object.entries(headers)) if (value) sink.setHeader(reply, name, value)
    }
  }
}

/** Removes what a limiter above has written, which may be in another format and is now out of date. */
export function clearHeaders<Reply>(sink: HeaderSink<Reply>, reply: Reply): void {
  for (const name of OUR_HEADERS) sink.removeHeader(reply, name)
}

export function isCors<Reply>(sink: HeaderSink<Reply>, reply: Reply): boolean {
  return sink.hasHeader(reply, 'access-control-allow-origin')
}

/** Lets a page's script read our headers, if the response is a CORS one. */
export function exposeHeaders(response: ServerResponse): void {
  if (!isCors(nodeHeaders, response)) return
  const exposed = String(response.getHeader('access-control-expose-headers') ?? '')
    .split(/\s*,\s*/)
    .filter(Boolean)
  const known = new Set(exposed.map((name) => name.toLowerCase()))
  const ours = OUR_HEADERS.filter((name) => response.hasHeader(name))
  // A client needs the server's Date to read an epoch reset without trusting its own clock.
  const missing = (ours.length > 0 ? [...ours, 'Date'] : []).filter((name) => !known.has(name.toLowerCase()))
  if (missing.length > 0) response.setHeader('Access-Control-Expose-Headers', [...exposed, ...missing].join(', '))
}

function resetEpochSeconds({ line, resetMs }: Told): number {
  const { at } = line.reading.state
  const wall = line.receipt.issuer.store.wallNow()
  return seconds((Math.abs(wall - at) > CLOCK_TOLERANCE_MS ? wall : at) + resetMs)
}
