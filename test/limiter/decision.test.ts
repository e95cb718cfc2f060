import { describe, expect, test } from 'vitest'
import { stores } from '../support/stores.ts'
import { admitted, HOUR, heard, MINUTE, remaining, runTimeline, setUp } from './harness.ts'

const TIERS = {
  defaultTier: 'free',
  tiers: {
    free: [{ rate: '10/min', burst: 1 }, '1000/day'],
    basic: [{ rate: '100/min', burst: 20 }, '50000/day'],
    pro: [{ rate: '1000/min', burst: 100 }, '500000/day'],
    enterprise: [{ rate: '10000/min', burst: 500 }],
  },
}

describe.each(stores)('$name', (kind) => {
  describe('tiers', () => {
    test.each([
      ['free', 1, 6000, { min: 0, day: 999 }],
      ['basic', 20, 600, { min: 0, day: 49_980 }],
      ['pro', 100, 60, { min: 0, day: 499_900 }],
      ['enterprise', 500, 6, { min: 0 }],
    ])('%s gets a burst of %i, then one every %i ms', async (tier, burst, retryAfterMs, left) => {
      const { limiter, clock } = setUp(kind, TIERS)
      const caller = { id: 'ann', tier }
      expect(await admitted(limiter, burst + 2, caller)).toBe(burst)
      expect(await limiter.consume(caller)).toMatchObject({ retryAfterMs, refusedBy: 'min' })
      expect(await remaining(limiter, caller)).toEqual(left)
      clock.advance(retryAfterMs)
      expect(await admitted(limiter, 2, caller)).toBe(1)
    })

    test('the daily quota ends a day that the rate would allow', async () => {
      const { limiter, clock } = setUp(kind, TIERS)
      for (let i = 0; i < 100; i++) {
        await limiter.consume('ann', { cost: 10 })
        expect(await remaining(limiter, 'ann')).toEqual({ min: 0, day: 990 - 10 * i })
        clock.advance(MINUTE)
      }
      expect(await limiter.consume('ann')).toMatchObject({ refusedBy: 'day', retryAfterMs: 12 * HOUR - 100 * MINUTE })
    })

    test('an unknown tier is the default one, with one warning', async () => {
      const { limiter } = setUp(kind, TIERS)
      const warnings = heard(limiter, 'warning')
      expect(await admitted(limiter, 3, { id: 'ann', tier: 'constructor' })).toBe(1)
      expect((await limiter.consume('ann')).caller).toEqual({ id: 'ann', tier: 'free' })
      expect(warnings).toMatchObject([{ code: 'UNKNOWN_TIER', message: expect.stringContaining('"constructor"') }])
    })

    test.each(['token-bucket', 'fixed-window', 'sliding-log', 'sliding-counter'] as const)(
      'usage of a %s follows the caller to another tier',
      async (algorithm) => {
        const tiers = { free: { rate: '100/hour', algorithm }, pro: { rate: '200/hour', algorithm } }
        const { limiter } = setUp(kind, { defaultTier: 'free', tiers })
        await limiter.consume('ann', { cost: 80 })
        expect(await remaining(limiter, { id: 'ann', tier: 'pro' })).toEqual({ hour: 120 })
        await limiter.consume({ id: 'ann', tier: 'pro' }, { cost: 50 })
        expect(await limiter.consume('ann')).toMatchObject({ outcome: 'limited', limits: [{ remaining: 0 }] })
      },
    )

    test.each(['unlimited', { limit: Infinity, window: '1min' }, []])('%j has no limit', async (pro) => {
      const { limiter } = setUp(kind, { defaultTier: 'free', tiers: { free: '1/min', pro } })
      expect(await limiter.consume({ id: 'ann', tier: 'pro' }, { cost: 99 })).toMatchObject({
        allowed: true,
        limits: [],
      })
    })
  })

  describe('one decision over all limits', () => {
    test.each([[['1000/day', '5/s']], [['5/s', '1000/day']]])('%j: refusals spend no quota', async (limits) => {
      const { limiter } = setUp(kind, { limits })
      expect(await admitted(limiter, 50, 'ann')).toBe(5)
      expect(await remaining(limiter, 'ann')).toEqual({ s: 0, day: 995 })
    })

    test.each([[['1/min', '1/hour']], [['1/hour', '1/min']]])('%j: the wait is the longest', (limits) =>
      runTimeline(kind, { limits }, [
        [0, { retryAfterMs: 0, refusedBy: undefined }],
        [0, { retryAfterMs: HOUR, refusedBy: 'hour' }],
        [HOUR - 1, { retryAfterMs: 1 }],
        [HOUR, 'allowed'],
      ]),
    )

    test('never outweighs not yet', () =>
      runTimeline(kind, { limits: ['10/min', '5/s'] }, [
        [0, 'allowed', 5],
        [0, { outcome: 'oversized', retryAfterMs: Infinity, refusedBy: 's' }, 6],
      ]))

    test("one caller's refusals do not drain the organisation", async () => {
      const { limiter } = setUp(kind, { limits: ['2/min', { name: 'org', rate: '5/min', by: 'org' }] })
      expect(await admitted(limiter, 10, { id: 'ann', org: 'acme' })).toBe(2)
      expect(await admitted(limiter, 2, { id: 'bob', org: 'acme' })).toBe(2)
      expect(await admitted(limiter, 2, { id: 'cy', org: 'acme' })).toBe(1)
      expect(await remaining(limiter, { id: 'cy', org: 'acme' })).toEqual({ min: 1, org: 0 })
    })

    test('requests made at once get exactly the limit', async () => {
      const { limiter } = setUp(kind, { limits: ['7/min', '100/day'] })
      const decisions = await Promise.all(Array.from({ length: 60 }, () => limiter.consume('ann')))
      expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(7)
      expect(await remaining(limiter, 'ann')).toEqual({ min: 0, day: 93 })
    })
  })

  describe('subjects', () => {
    const long = 'x'.repeat(16_000)
    test.each([
      ['a number and its text', { id: 7 }, '7', true],
      ['one id at two addresses', { id: 'ann', ip: '192.0.2.1' }, { id: 'ann', ip: '192.0.2.2' }, true],
      ['a mapped address and its IPv4', { ip: '::ffff:192.0.2.1' }, { ip: '192.0.2.1' }, true],
      ['two addresses of one /56', { ip: '2001:db8:0:1::1' }, { ip: '[2001:DB8:0:2::2]:80' }, true],
      ['one long id twice', long, long, true],
      ['two long ids', `${long}a`, `${long}b`, false],
      ['an id and the address it spells', '192.0.2.1', { ip: '192.0.2.1' }, false],
      ['ids that differ in case', 'Ann', 'ann', false],
      ['ids with braces', '}a', '{b}', false],
      ['ids that name built-ins', '__proto__', 'constructor', false],
    ])('%s', async (_title, first, second, same) => {
      const { limiter } = setUp(kind, { limits: ['1/min', '5/day'] })
      expect((await limiter.consume(first)).allowed).toBe(true)
      expect((await limiter.consume(second)).allowed).toBe(!same)
    })

    test("a decision's own caller can be handed back", async () => {
      const { limiter } = setUp(kind, { limits: '3/min' })
      const { caller } = await limiter.consume({ ip: '2001:db8::1' })
      expect(await remaining(limiter, caller)).toEqual({ min: 2 })
    })

    test('by ip and by all count callers together', async () => {
      const { limiter } = setUp(kind, {
        limits: [
          { rate: '1/min', by: 'ip' },
          { rate: '2/min', by: 'all' },
        ],
      })
      const from = async (id: string, ip: string) => (await limiter.consume({ id, ip })).refusedBy
      expect(await from('ann', '192.0.2.1')).toBeUndefined()
      expect(await from('bob', '192.0.2.1')).toBe('min-by-ip')
      expect(await from('bob', '192.0.2.2')).toBeUndefined()
      expect(await from('cy', '192.0.2.3')).toBe('min-by-all')
    })

    test('by org passes over a caller without one', async () => {
      const { limiter } = setUp(kind, { limits: { rate: '1/min', by: 'org' } })
      expect(await admitted(limiter, 3, 'ann')).toBe(3)
    })

    test('a by function chooses the subject, and counts the caller when it returns nothing', async () => {
      const { limiter } = setUp(kind, { limits: { rate: '1/min', by: async (request) => request.project } })
      expect(await admitted(limiter, 2, 'ann', { request: { project: 'bob' } })).toBe(1)
      expect(await admitted(limiter, 1, 'cy', { request: { project: 'bob' } })).toBe(0)
      expect(await admitted(limiter, 2, 'bob', { request: {} })).toBe(1)
    })
  })

  test("a limit's own cost beats the call's, which beats the rule's", async () => {
    const limits = ['100/min', { name: 'flat', rate: '100/min', cost: 2 }]
    const { limiter } = setUp(kind, { limits, routes: { '/search': { cost: async (request) => request.rows } } })
    await limiter.consume('ann', { path: '/search', request: { rows: 5 } })
    await limiter.consume('ann', { path: '/search', cost: 20 })
    await limiter.consume('ann', { path: '/other' })
    expect(await remaining(limiter, 'ann')).toEqual({ min: 74, flat: 94 })
  })

  test('allow and skip exempt, and deny beats both and an exempt route', async () => {
    const { limiter } = setUp(kind, {
      limits: '0/min',
      allow: '192.0.2.0/24',
      deny: '192.0.2.9',
      skip: async (_request, caller) => caller.id === 'root',
      routes: { '/health': false },
    })
    expect(await limiter.consume({ ip: '192.0.2.1' })).toMatchObject({ allowed: true, outcome: 'exempt' })
    expect((await limiter.consume('root')).outcome).toBe('exempt')
    expect((await limiter.consume('ann')).allowed).toBe(false)
    expect(await limiter.consume({ id: 'root', ip: '192.0.2.9' }, { path: '/health' })).toMatchObject({
      outcome: 'banned',
      retryAfterMs: Infinity,
    })
  })
})
