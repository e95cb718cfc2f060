import { createLimiter, HeadgateError } from '@headgate/core'
import { describe, expect, test } from 'vitest'
import { stores } from '../support/stores.ts'
import { heard, remaining, setUp } from './harness.ts'

const BAD_AMOUNTS = [-1, 1.5, NaN, Infinity, 1e15, '', '10abc', null, {}]

const CONFIG = {
  defaultTier: 'free',
  tiers: { free: ['10/min', '10/day'], pro: '10/month' },
  limits: [{ concurrency: 5 }, { name: 'org', rate: '10/day', by: 'org' as const }],
}

/** The method, its arguments, the path that the error names, and its code if that is not INVALID_ARGUMENT. */
const CALLS: [string, unknown[], string, string?][] = [
  ...[undefined, null, '', {}, [], true, NaN, { tier: 'pro' }].map((caller) => ['consume', [caller], 'caller']),
  ['consume', [{ id: {} }], 'caller.id'],
  ['consume', [{ id: 'ann', org: [] }], 'caller.org'],
  ...['junk', '', 7, Object.create(null)].map((ip) => ['consume', [{ ip }], 'caller.ip']),
  ...BAD_AMOUNTS.map((cost) => ['consume', ['ann', { cost }], 'cost']),
  ...['consume', 'acquire'].flatMap((method) => [
    [method, ['ann', 5], 'options'],
    [method, ['ann', null], 'options'],
    [method, ['ann', { path: 5 }], 'path'],
    [method, ['ann', { path: '/', method: 5n }], 'method'],
  ]),
  ...[-1, NaN, '5 mni'].map((maxWait) => ['acquire', ['ann', { maxWait }], 'maxWait']),
  ['acquire', ['ann', { signal: new AbortController() }], 'signal'],
  ...BAD_AMOUNTS.map((amount) => ['grant', ['ann', 'day', amount], 'amount']),
  ['grant', ['ann', 'min', 5], 'name'],
  ['grant', ['ann', 'org', 5], 'caller.org'],
  ['grant', ['ann', 'month', 5], 'name', 'UNKNOWN_LIMIT'],
  ...['usage', 'reset', 'grant', 'override'].map((method) => [method, ['ann', 'dya', 5], 'name', 'UNKNOWN_LIMIT']),
  ...[undefined, -1, 1.5, '5/hour', '5/mni'].map((rate) => ['override', ['ann', 'min', rate], 'rate']),
  ['override', ['ann', 'concurrency', '5/min'], 'rate'],
  ['override', ['ann', 'min', 50, { for: 0 }], 'options.for'],
  ['ban', ['ann', { for: 'ages' }], 'options.for'],
  ['ban', ['ann', { until: '1day' }], 'options.until'],
  ['ban', ['ann', '1day'], 'options'],
]

describe.each(stores)('$name', (kind) => {
  test('a bad argument is a coded error that names it, and changes nothing', async () => {
    const { limiter } = setUp(kind, CONFIG)
    await limiter.consume('ann')
    const before = await limiter.usage('ann')
    for (const [i, [method, args, path, code = 'INVALID_ARGUMENT']] of CALLS.entries()) {
      const error = await limiter[method](...args).catch((thrown) => thrown)
      expect(error, `call ${i}, ${method}`).toBeInstanceOf(HeadgateError)
      expect(error, `call ${i}, ${method}`).toMatchObject({ code, path })
    }
    expect(await limiter.usage('ann')).toEqual(before)
    expect((await limiter.consume('ann')).allowed).toBe(true)
  })

  test('a bad settle leaves the decision to be settled', async () => {
    const { limiter } = setUp(kind, CONFIG)
    const decision = await limiter.consume('ann')
    for (const amount of BAD_AMOUNTS) {
      await expect(decision.settle('day', amount)).rejects.toMatchObject({
        code: 'INVALID_ARGUMENT',
        path: 'actualCost',
      })
    }
    await expect(decision.settle('concurrency', 2)).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' })
    await expect(decision.settle('dya', 2)).rejects.toMatchObject({
      code: 'UNKNOWN_LIMIT',
      message: expect.stringContaining('"day"'),
    })
    await decision.settle('day', 4)
    expect(await remaining(limiter, 'ann')).toMatchObject({ day: 6 })
  })

  test('a bad number from a callback names its field', async () => {
    const { limiter } = setUp(kind, { limits: ['10/day', { rate: '10/min', cost: (request) => request.amount }] })
    for (const amount of [...BAD_AMOUNTS, undefined]) {
      await expect(limiter.consume('ann', { request: { amount } })).rejects.toMatchObject({
        code: 'INVALID_ARGUMENT',
        path: 'limits[1].cost()',
      })
    }
    expect(await remaining(limiter, 'ann')).toEqual({ day: 10, min: 10 })
  })

  const error = new Error('oops')
  const fail = () => Promise.reject(error)
  test.each([
    ['skip', { skip: fail }],
    ['by', { limits: { rate: '1/s', by: fail } }],
    ['cost', { routes: { '/': { cost: fail } } }],
    ['critical', { routes: { '/': { critical: fail } } }],
  ])('an error in %s is passed on, and not taken for an outage', async (_field, config) => {
    const { limiter } = setUp(kind, { limits: '1/min', onStoreError: 'allow', ...config })
    const outages = heard(limiter, 'store-down')
    await expect(limiter.consume('ann', { path: '/' })).rejects.toBe(error)
    expect(outages).toEqual([])
  })

  test('on refuses an unknown event, and a listener that is no function', () => {
    const { limiter } = setUp(kind, CONFIG)
    expect(() => limiter.on('refuse', () => {})).toThrow(
      expect.objectContaining({ code: 'INVALID_ARGUMENT', path: 'event' }),
    )
    expect(() => limiter.on('refused', undefined)).toThrow(expect.objectContaining({ path: 'listener' }))
  })
})

test.each([undefined, null, '', false])('a "by" function that returns %j counts the caller', async (nothing) => {
  const limiter = createLimiter({ rate: '1/hour', by: () => nothing })
  const outcomes = []
  for (const caller of ['ann', 'bob', 'ann']) outcomes.push((await limiter.consume(caller)).outcome)
  expect(outcomes).toEqual(['allowed', 'allowed', 'limited'])
})
