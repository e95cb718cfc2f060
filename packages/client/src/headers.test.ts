import fc from 'fast-check'
import { serializeList, Token } from 'structured-headers'
import { afterEach, describe, expect, it, vi } from 'vitest'
import { parseRateLimit } from './index.ts'

const date = 'Tue, 01 Jan 2030 00:00:00 GMT'
const epoch = Date.parse(date) / 1000
const read = (headers: Record<string, string>) => parseRateLimit(new Headers({ date, ...headers }))

afterEach(() => void vi.useRealTimers())

describe('forms', () => {
  const legacy = (reset: string | number, prefix = 'X-RateLimit') => ({
    [`${prefix}-Limit`]: '20',
    [`${prefix}-Remaining`]: '7',
    [`${prefix}-Reset`]: `${reset}`,
  })

  it.each<[string, Record<string, string>]>([
    ['epoch seconds', legacy(epoch + 12)],
    ['epoch milliseconds', legacy((epoch + 12) * 1000)],
    ['a delay', legacy(12)],
    ['an ISO date', legacy('2030-01-01T00:00:12Z')],
    ['an HTTP date', legacy('Tue, 01 Jan 2030 00:00:12 GMT')],
    ['X-Rate-Limit-*', legacy(epoch + 12, 'X-Rate-Limit')],
    ['Reset-After, over Reset', { ...legacy(epoch + 99), 'X-RateLimit-Reset-After': '12.000' }],
    ['a decimal count', { ...legacy(12), 'X-RateLimit-Remaining': '7.0' }],
    ['a repeated header', { ...legacy(12), 'X-RateLimit-Remaining': '7, 7' }],
    ['draft 6', { ...legacy(12, 'RateLimit'), 'RateLimit-Policy': '20;w=60' }],
    ['policies after the limit', { ...legacy(12, 'RateLimit'), 'RateLimit-Limit': '20, 20;w=60' }],
    ['draft 7', { RateLimit: 'limit=20, remaining=7, reset=12', 'RateLimit-Policy': '20;w=60' }],
    ['draft 8', { RateLimit: '"hr";r=90;t=800, "min";r=7;t=12', 'RateLimit-Policy': '"min";q=20;w=60, "hr";q=500' }],
    ['draft 8, spaced', { RateLimit: '"a"; r=7; t=12', 'RateLimit-Policy': '"a"; q=20; w=60; pk=:YQ==:' }],
    ['draft 12', { RateLimit: 'Min;a=7;w=12;c=1', 'RateLimit-Policy': '"min";q=20;w=60' }],
    ['a tie, by the later reset', { RateLimit: 'a;r=7;t=1, b;r=7;t=12', 'RateLimit-Policy': 'a;q=9, b;q=20' }],
    ['calls, not bytes', { RateLimit: 'a;r=1, b;r=7;t=12', 'RateLimit-Policy': 'a;q=9;qu="content-bytes", b;q=20' }],
    ['a draft over X-', { ...legacy(epoch + 13), RateLimit: 'limit=20, remaining=7, reset=12' }],
    ['X- beside a malformed draft', { ...legacy(12), RateLimit: '"min;r=1;t=1' }],
  ])('reads %s', (_, headers) => {
    expect(read(headers)).toStrictEqual({ limit: 20, remaining: 7, resetMs: 12_000 })
  })

  it('leaves out what is missing', () => {
    expect(read({})).toStrictEqual({})
    expect(read({ RateLimit: 'limit=20, reset=0' })).toStrictEqual({ limit: 20, resetMs: 0 })
    expect(read({ RateLimit: '"min";r=0' })).toStrictEqual({ remaining: 0 })
  })

  it.each(['', '-1', 'soon', '1e3', '0x10', 'Infinity', '7abc', '1234567890123456'])('ignores the value %j', (bad) => {
    const separate = { 'X-RateLimit-Limit': bad, 'X-RateLimit-Remaining': bad, 'X-RateLimit-Reset': bad }
    expect(read({ ...separate, RateLimit: `"a";r=${bad};t=1`, 'Retry-After': bad })).toStrictEqual({})
  })

  it('takes plain objects, in any case', () => {
    const headers = { 'X-RateLimit-Limit': 20, ratelimit: ['a;r=9;t=1', 'b;r=7;t=2'], 'retry-after': undefined }
    expect(parseRateLimit(headers)).toStrictEqual({ remaining: 7, resetMs: 2000 })
  })

  it('says so when it is given the response', () => {
    expect(() => parseRateLimit(new Response() as never)).toThrow('headers: an object is not response.headers.')
  })
})

describe('time', () => {
  it.each([
    ['2', 2000],
    ['0', 0],
    ['0.25', 250],
    ['Tue, 01 Jan 2030 00:00:02 GMT', 2000],
    ['Tuesday, 01-Jan-30 00:00:02 GMT', 2000],
    ['Tue Jan  1 00:00:02 2030', 2000],
    ['Mon, 31 Dec 2029 00:00:00 GMT', 0],
  ])('reads Retry-After: %s', (value, retryAfterMs) => {
    expect(read({ 'Retry-After': value })).toStrictEqual({ retryAfterMs })
  })

  it('measures from Date when the local clock is 30 s ahead, and from the local clock without one', () => {
    vi.useFakeTimers({ now: (epoch + 30) * 1000 })
    const reset = { 'X-RateLimit-Reset': `${epoch + 40}` }
    expect(read(reset)).toStrictEqual({ resetMs: 40_000 })
    expect(parseRateLimit(reset)).toStrictEqual({ resetMs: 10_000 })
    expect(read({ ...reset, date: 'yesterday' })).toStrictEqual({ resetMs: 10_000 })
  })
})

describe('any input', () => {
  const prefixes = ['ratelimit-', 'x-ratelimit-', 'x-rate-limit-']
  const names = [
    ...['ratelimit', 'ratelimit-policy', 'retry-after', 'date'],
    ...prefixes.flatMap((prefix) => ['limit', 'remaining', 'reset', 'reset-after'].map((name) => prefix + name)),
  ]
  const pieces = ['"', '\\', ';', ',', '=', ' ', ':', '.', '-', 'r', 't', 'a', 'q', 'limit', '0', '7', '99999999', date]

  it('never throws, and gives only whole numbers of 0 or more', () => {
    const value = fc.oneof(fc.string({ unit: fc.constantFrom(...pieces) }), fc.string({ unit: 'binary' }))
    const property = fc.property(fc.dictionary(fc.constantFrom(...names), value), (headers) =>
      Object.values(parseRateLimit(headers)).every((number) => Number.isInteger(number) && number >= 0),
    )
    fc.assert(property, { seed: 429, numRuns: 2000 })
  })

  // Work that grew with the square of the length would run for minutes, and fail by the test's timeout.
  it('never hangs on long repetitions', () => {
    const unit = fc.string({ unit: fc.constantFrom(...pieces), minLength: 1, maxLength: 3 })
    const property = fc.property(fc.constantFrom('', 'a', '"', 'a;r='), unit, (start, repeated) => {
      const value = `${start}${repeated.repeat(200_000 / repeated.length)}\0`
      const headers = { ratelimit: value, 'retry-after': value, 'x-ratelimit-reset': value }
      return parseRateLimit(headers).limit === undefined
    })
    fc.assert(property, { seed: 429, numRuns: 60 })
  })

  it('reads whatever an RFC 9651 serializer writes', () => {
    const name = fc.oneof(
      fc.string(),
      fc.stringMatching(/^[a-z][\w.-]*$/).map((text) => new Token(text)),
    )
    const property = fc.property(name, fc.nat(), fc.nat(), fc.nat(), (policy, q, r, t) => {
      const field = (parameters: object) => serializeList([[policy, new Map(Object.entries(parameters))]])
      const headers = { ratelimit: field({ r, t }), 'ratelimit-policy': field({ q, pk: Uint8Array.of(q).buffer }) }
      expect(parseRateLimit(headers)).toStrictEqual({ limit: q, remaining: r, resetMs: t * 1000 })
    })
    fc.assert(property, { seed: 429, numRuns: 500 })
  })
})
