import { check } from './options.ts'
import { parseMembers } from './structured-field.ts'

/** What a response says about its rate limit. A field that is missing or malformed is left out. */
export interface RateLimitInfo {
  /** The size of the quota. */
  limit?: number
  /** How much of it is left. */
  remaining?: number
  /** Milliseconds from the response until the quota resets. */
  resetMs?: number
  /** Milliseconds from the response until a retry is welcome. */
  retryAfterMs?: number
}

/** A `Headers` object, or a plain object of headers such as Node's `response.headers`. */
export type HeaderSource = { get(name: string): unknown } | Readonly<Record<string, unknown>>

export interface Reading {
  readonly limit?: number | undefined
  readonly remaining?: number | undefined
  readonly resetMs?: number | undefined
  readonly retryAfterMs?: number | undefined
  /** The reset came as whole epoch seconds, so the true one may be up to a second sooner. */
  readonly rounded?: boolean
}

type Lookup = (name: string) => string

// As a delay, the first is 31 years; as epoch seconds, the second is the year 33658.
const MIN_EPOCH_SECONDS = 1e9
const MIN_EPOCH_MS = 1e12

/**
 * Reads `X-RateLimit-*`, every IETF `RateLimit` draft and `Retry-After`. Of several limits, it gives the one with
 * the least remaining. Points in time are measured from the response's `Date`, so a wrong local clock does no harm.
 */
export function parseRateLimit(headers: HeaderSource): RateLimitInfo {
  check(typeof headers === 'object' && !!headers && !('headers' in headers), 'headers', headers, 'response.headers')
  return Object.fromEntries(Object.entries(readHeaders(headers)).filter(([, value]) => typeof value === 'number'))
}

export function readHeaders(headers: HeaderSource): Reading {
  const get = lookupIn(headers)
  const serverNow = epochMs(get('date')) ?? Date.now()
  // Delays come first: they need no clock.
  const forms = [
    ...readStructured(get),
    ...['ratelimit-', 'x-ratelimit-', 'x-rate-limit-'].map((prefix) => readSeparate(get, prefix, serverNow)),
  ]
  const quota =
    forms.find((form) => form.remaining !== undefined) ??
    forms.find((form) => (form.limit ?? form.resetMs) !== undefined)
  const retryAfter = get('retry-after')
  return { ...quota, retryAfterMs: delayMs(retryAfter) ?? msUntil(epochMs(retryAfter), serverNow) }
}

/** The `RateLimit` field, tightest limit first: a list from draft 8 on, a dictionary in draft 7. */
function readStructured(get: Lookup): Reading[] {
  const members = parseMembers(get('ratelimit'))
  const policies = new Map(parseMembers(get('ratelimit-policy')).map(({ name, parameters }) => [name, parameters]))
  const listed = members.flatMap(({ name, parameters }) => {
    const policy = policies.get(name)
    // Draft 12 renames r to a, and t to w.
    const remaining = count(parameters.get('r') ?? parameters.get('a'))
    if (remaining === undefined || policy?.get('qu') === '"content-bytes"') return []
    return { limit: count(policy?.get('q')), remaining, resetMs: delayMs(parameters.get('t') ?? parameters.get('w')) }
  })
  listed.sort((a, b) => a.remaining - b.remaining || (b.resetMs ?? 0) - (a.resetMs ?? 0))

  const entry = (key: string) => members.find(({ name }) => name === key)?.value
  return [
    ...listed,
    { limit: count(entry('limit')), remaining: count(entry('remaining')), resetMs: delayMs(entry('reset')) },
  ]
}

/** One header for each number: draft 6 and the `X-` conventions. */
function readSeparate(get: Lookup, prefix: string, serverNow: number): Reading {
  // A header may be repeated, and early drafts list policies after the limit.
  const first = (name: string) => get(prefix + name).split(/[,;]/)[0]
  const quota = { limit: count(first('limit')), remaining: count(first('remaining')) }

  const reset = decimal(first('reset-after')) ?? decimal(first('reset'))
  if (reset === undefined) return { ...quota, resetMs: msUntil(epochMs(get(`${prefix}reset`)), serverNow) }
  if (reset < MIN_EPOCH_SECONDS) return { ...quota, resetMs: toMs(reset) }
  if (reset >= MIN_EPOCH_MS) return { ...quota, resetMs: msUntil(reset, serverNow) }
  return { ...quota, resetMs: msUntil(toMs(reset), serverNow), rounded: Number.isInteger(reset) }
}

function lookupIn(headers: HeaderSource): Lookup {
  return (name) => {
    const value =
      typeof headers.get === 'function'
        ? headers.get(name)
        : Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1]
    return String(value ?? '').trim()
  }
}

function decimal(text = ''): number | undefined {
  return /^\d{1,15}(\.\d+)?$/.test(text) ? Number(text) : undefined
}

function count(text: string | undefined): number | undefined {
  const value = decimal(text)
  return value && Math.floor(value)
}

function toMs(seconds: number): number {
  return Math.round(seconds * 1000)
}

function delayMs(text: string | undefined): number | undefined {
  const seconds = decimal(text)
  return seconds && toMs(seconds)
}

/** An HTTP or ISO date. `Date.parse` alone would also take "-1", and would read a date with no zone as local time. */
function epochMs(text: string): number | undefined {
  if (!/\d\d:\d\d/.test(text)) return undefined
  return Date.parse(/(GMT|UTC|Z|[+-]\d\d:?\d\d)$/.test(text) ? text : `${text}Z`) || undefined
}

function msUntil(time: number | undefined, now: number): number | undefined {
  return time && Math.max(0, Math.ceil(time - now))
}
