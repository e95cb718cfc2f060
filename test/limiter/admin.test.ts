import { describe, expect, test } from 'vitest'
import { stores } from '../support/stores.ts'
import { admitted, DAY, HOUR, heard, MINUTE, remaining, setUp } from './harness.ts'

describe.each(stores)('$name', (kind) => {
  describe('usage', () => {
    test('reports every limit that the caller can meet, and spends nothing', async () => {
      const { limiter } = setUp(kind, {
        limits: ['10/min', '100/day', { rate: '5/s', by: 'org' }, { rate: '1/hour', shadow: true }],
        routes: { '/export': { name: 'exports', rate: '3/hour' } },
      })
      await limiter.consume('ann', { cost: 2 })
      await limiter.usage('ann')
      expect(await limiter.usage('ann')).toEqual([
        { name: 'min', limit: 10, remaining: 8, resetMs: 12_000 },
        { name: 'day', limit: 100, remaining: 98, resetMs: 12 * HOUR },
        { name: 'exports', limit: 3, remaining: 3, resetMs: 0 },
      ])
    })

    test('of a by function is asked for by name, with the subject as the id', async () => {
      const { limiter } = setUp(kind, { limits: { name: 'project', rate: '5/min', by: () => 'apollo' } })
      await limiter.consume('ann')
      expect(await limiter.usage('ann')).toEqual([])
      expect(await limiter.usage('apollo', 'project')).toMatchObject([{ remaining: 4 }])
      await limiter.reset('apollo', 'project')
      expect(await limiter.usage('apollo', 'project')).toMatchObject([{ remaining: 5 }])
    })
  })

  describe('reset', () => {
    test('clears one limit, or all but the shared ones', async () => {
      const { limiter } = setUp(kind, { limits: ['5/min', '5/day', { name: 'org', rate: '9/hour', by: 'org' }] })
      const ann = { id: 'ann', org: 'acme' }
      await limiter.consume(ann, { cost: 3 })
      await limiter.consume('bob')
      await limiter.reset(ann, 'day')
      expect(await remaining(limiter, ann)).toEqual({ min: 2, day: 5, org: 6 })
      await limiter.reset(ann)
      expect(await remaining(limiter, ann)).toEqual({ min: 5, day: 5, org: 6 })
      await limiter.reset(ann, 'org')
      expect(await remaining(limiter, ann)).toEqual({ min: 5, day: 5, org: 9 })
      expect(await remaining(limiter, 'bob')).toEqual({ min: 4, day: 4 })
    })

    test('by id reaches the limits of every tier', async () => {
      const { limiter } = setUp(kind, {
        defaultTier: 'free',
        tiers: { free: '1/min', pro: { rate: '5/hour', algorithm: 'sliding-log' } },
      })
      await limiter.consume({ id: 'ann', tier: 'pro' })
      await limiter.reset('ann')
      expect(await remaining(limiter, { id: 'ann', tier: 'pro' })).toEqual({ hour: 5 })
    })

    test("lifts the block of a route's limit that shares the app's budget", async () => {
      const limits = { name: 'min', rate: '1/min', penalty: { block: '1hour' } }
      const { limiter } = setUp(kind, { limits: '9/min', routes: { '/login': { inherit: false, limits } } })
      await admitted(limiter, 2, 'ann', { path: '/login' })
      await limiter.reset('ann')
      expect((await limiter.consume('ann', { path: '/login' })).outcome).toBe('allowed')
    })

    test('keeps grants and overrides', async () => {
      const { limiter } = setUp(kind, { limits: ['5/min', '5/day'] })
      await limiter.grant('ann', 'day', 10)
      await limiter.override('ann', 'min', 20)
      await limiter.consume('ann', { cost: 12 })
      await limiter.reset('ann')
      expect(await remaining(limiter, 'ann')).toEqual({ min: 20, day: 15 })
    })
  })

  describe('grant', () => {
    test('adds up, for one caller, until the period ends', async () => {
      const { limiter, clock } = setUp(kind, { limits: '5/month' })
      await admitted(limiter, 6, 'ann')
      await limiter.grant('ann', 'month', 2)
      await limiter.grant('ann', 'month', 8)
      expect(await limiter.consume('ann', { cost: 7 })).toMatchObject({
        allowed: true,
        limits: [{ limit: 15, remaining: 3 }],
      })
      expect(await remaining(limiter, 'bob')).toEqual({ month: 5 })
      clock.set(Date.UTC(2030, 1, 1) - 1)
      expect(await remaining(limiter, 'ann')).toEqual({ month: 3 })
      clock.advance(1)
      expect(await limiter.usage('ann')).toMatchObject([{ limit: 5, remaining: 5 }])
    })

    test("on an organisation's limit is for all its members", async () => {
      const { limiter } = setUp(kind, { limits: { name: 'org', rate: '5/day', by: 'org' } })
      await limiter.grant({ id: 'ann', org: 'acme' }, 'org', 5)
      expect(await remaining(limiter, { id: 'bob', org: 'acme' })).toEqual({ org: 10 })
    })
  })

  describe('override', () => {
    test('keeps usage, scales the burst and ends on time', async () => {
      const { limiter, clock } = setUp(kind, { limits: { rate: '100/min', burst: 10 } })
      await limiter.consume('ann', { cost: 4 })
      await limiter.override('ann', 'min', '500/60s', { for: '30day' })
      expect(await limiter.consume('ann', { cost: 46 })).toMatchObject({
        allowed: true,
        limits: [{ limit: 500, remaining: 0 }],
      })
      expect((await limiter.consume('ann')).retryAfterMs).toBe(120)
      expect(await remaining(limiter, 'bob')).toEqual({ min: 10 })
      clock.advance(30 * DAY - 1)
      expect(await remaining(limiter, 'ann')).toEqual({ min: 50 })
      clock.advance(1)
      expect(await remaining(limiter, 'ann')).toEqual({ min: 10 })
    })

    test('lasts until it is removed', async () => {
      const { limiter, clock } = setUp(kind, { limits: '5/min' })
      await limiter.override('ann', 'min', 2)
      clock.advance(5000 * DAY)
      expect(await admitted(limiter, 5, 'ann')).toBe(2)
      await limiter.override('ann', 'min', null)
      expect(await admitted(limiter, 5, 'ann')).toBe(3)
    })

    test('can lift a limit, or close it', async () => {
      const { limiter } = setUp(kind, { limits: ['1/min', '50/day'] })
      await limiter.override('ann', 'min', 'unlimited')
      expect(await limiter.consume('ann', { cost: 9 })).toMatchObject({ allowed: true, limits: [{ name: 'day' }] })
      await limiter.override('ann', 'min', 0)
      expect((await limiter.consume('ann')).outcome).toBe('oversized')
      await limiter.override('ann', 'min', null)
      expect(await remaining(limiter, 'ann')).toEqual({ min: 1, day: 41 })
    })

    test('sets a number of slots', async () => {
      const { limiter } = setUp(kind, { limits: { concurrency: 1 } })
      await limiter.override('ann', 'concurrency', 3)
      expect(await admitted(limiter, 5, 'ann')).toBe(3)
    })
  })

  describe('ban', () => {
    test('needs no penalty, spends nothing and ends on time', async () => {
      const { limiter, clock } = setUp(kind, { limits: '5/month', routes: { '/health': false } })
      const bans = heard(limiter, 'banned')
      await limiter.consume('ann')
      await limiter.ban('ann', { for: '7day' })
      expect(await limiter.consume('ann')).toMatchObject({ allowed: false, outcome: 'banned', retryAfterMs: 7 * DAY })
      expect((await limiter.consume('ann', { path: '/health' })).outcome).toBe('exempt')
      expect((await limiter.consume('bob')).outcome).toBe('allowed')
      expect(bans).toMatchObject([{ caller: { id: 'ann' }, forMs: 7 * DAY, decision: undefined }])
      clock.advance(7 * DAY - 1)
      expect((await limiter.consume('ann')).retryAfterMs).toBe(1)
      clock.advance(1)
      expect(await limiter.consume('ann')).toMatchObject({ allowed: true, limits: [{ remaining: 3 }] })
    })

    test.each([
      [undefined, undefined, 30 * DAY],
      [{ block: MINUTE, banAfter: 3, ban: '2day' }, undefined, 2 * DAY],
      [undefined, 'forever', Infinity],
      [undefined, ' Forever ', Infinity],
      [undefined, Infinity, Infinity],
    ])('with the penalty %j and the term %s lasts %d ms, or until a reset', async (penalty, term, retryAfterMs) => {
      const { limiter } = setUp(kind, { limits: '5/min', penalty })
      const caller = { ip: '192.0.2.1' }
      await limiter.ban(caller, { for: term })
      expect(await limiter.consume(caller)).toMatchObject({ outcome: 'banned', retryAfterMs })
      await limiter.reset(caller)
      expect((await limiter.consume(caller)).outcome).toBe('allowed')
    })
  })
})
