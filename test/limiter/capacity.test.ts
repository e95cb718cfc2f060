import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { stores } from '../support/stores.ts'
import { admitted, heard, MINUTE, open, remaining, SECOND, setUp } from './harness.ts'

describe.each(stores)('$name', (kind) => {
  describe('a shadow limit', () => {
    const trial = { name: 'trial', rate: '2/min', shadow: true }

    test('counts and reports, but never refuses or shows', async () => {
      const { limiter } = setUp(kind, { limits: ['4/day', trial] })
      const reports = heard(limiter, 'shadow-refused')
      expect(await admitted(limiter, 3, 'ann')).toBe(3)
      expect(await limiter.consume('ann')).toMatchObject({ allowed: true, limits: [{ name: 'day', remaining: 0 }] })
      expect(reports).toMatchObject(Array(2).fill({ limit: 'trial', retryAfterMs: 30_000 }))
    })

    test('is not spent by a request that a real limit refuses', async () => {
      const { limiter } = setUp(kind, { limits: ['1/day', trial] })
      await admitted(limiter, 3, 'ann')
      expect(await limiter.usage('ann', 'trial')).toMatchObject([{ remaining: 1 }])
    })

    test('holds no request in its queue', async () => {
      const { limiter } = setUp(kind, { limits: { ...trial, algorithm: 'leaky-bucket' } })
      await limiter.consume('ann')
      expect((await limiter.consume('ann')).delayMs).toBe(0)
    })

    test('is skipped, with a warning, when its callback throws', async () => {
      const { limiter } = setUp(kind, {
        limits: ['1/day', { ...trial, cost: () => Promise.reject(new Error('oops')) }],
      })
      const warnings = heard(limiter, 'warning')
      expect(await admitted(limiter, 2, 'ann')).toBe(1)
      expect(warnings).toMatchObject([{ code: 'CALLBACK_FAILED', cause: new Error('oops') }])
    })

    test('brings no ban back to an exempt route', async () => {
      const { limiter } = setUp(kind, { limits: '9/min', routes: { '/public/*': false, '/public/feed': trial } })
      await limiter.ban('ann')
      expect((await limiter.consume('ann', { path: '/public/feed' })).allowed).toBe(true)
    })

    test('keeps its usage when it is made real', async () => {
      const { limiter } = setUp(kind, { limits: trial })
      await admitted(limiter, 5, 'ann')
      limiter.update({ ...trial, shadow: false })
      expect((await limiter.consume('ann')).retryAfterMs).toBe(30_000)
    })
  })

  describe('reserved capacity', () => {
    const routes = { '/pay': { critical: true }, '/maybe': { critical: async (request) => request.urgent } }

    test.each([
      { rate: '10/min' },
      { rate: '10/min', algorithm: 'fixed-window' },
      { rate: '10/min', algorithm: 'sliding-log' },
      { rate: '10/min', algorithm: 'sliding-counter' },
      { rate: '10/min', algorithm: 'leaky-bucket', queue: 9 },
      { concurrency: 10 },
    ] as const)('of %j is only for critical requests', async (limit) => {
      const { limiter } = setUp(kind, { limits: { ...limit, by: 'all', reserved: 0.3 }, routes })
      expect(await admitted(limiter, 10, 'ann')).toBe(7)
      expect(await admitted(limiter, 1, 'ann', { path: '/PAY' })).toBe(0)
      expect(await admitted(limiter, 1, 'ann', { path: '/maybe', request: { urgent: false } })).toBe(0)
      expect(await admitted(limiter, 1, 'ann', { path: '/maybe', request: { urgent: true } })).toBe(1)
      expect(await admitted(limiter, 5, 'bob', { path: '/pay' })).toBe(2)
    })

    test('is exact, and no large cost eats into it', async () => {
      const { limiter } = setUp(kind, { limits: { rate: '100/min', reserved: 0.07 }, routes })
      expect((await limiter.consume('ann', { cost: 94 })).outcome).toBe('oversized')
      expect((await limiter.consume('ann', { cost: 93 })).outcome).toBe('allowed')
      expect((await limiter.consume('ann', { cost: 7, path: '/pay' })).outcome).toBe('allowed')
    })
  })

  describe('a concurrency limit', () => {
    /** Leaves renewals to the test, and every other timer as it is. */
    function holdRenewals() {
      vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] })
      onTestFinished(() => void vi.useRealTimers())
    }

    test('gives each request one slot, whatever its cost, until it is released', async () => {
      const { limiter } = setUp(kind, { limits: { concurrency: 2 } })
      const first = await limiter.consume('ann', { cost: 50 })
      await limiter.consume('ann', { cost: 0 })
      const refusal = await limiter.consume('ann')
      expect(refusal).toMatchObject({ outcome: 'limited', retryAfterMs: 1000, refusedBy: 'concurrency' })
      await Promise.all([refusal.release(), first.refund()])
      expect(await remaining(limiter, 'ann')).toEqual({ concurrency: 0 })
      await Promise.all([first.release(), first.release()])
      expect(await admitted(limiter, 3, 'ann')).toBe(1)
    })

    test('and a rate are one decision, and release refunds nothing', async () => {
      const { limiter } = setUp(kind, { limits: [{ concurrency: 1 }, '2/min'] })
      const first = await limiter.consume('ann')
      await limiter.consume('ann')
      await first.release()
      await (await limiter.consume('ann')).release()
      expect((await limiter.consume('ann')).refusedBy).toBe('min')
      expect(await remaining(limiter, 'ann')).toEqual({ concurrency: 1, min: 0 })
    })

    test('reclaims a slot that is not renewed, and its late release frees no other', async () => {
      holdRenewals()
      const { limiter, clock } = setUp(kind, { limits: { concurrency: 1 } })
      const stalled = await limiter.consume('ann')
      clock.advance(30 * SECOND - 1)
      expect(await admitted(limiter, 1, 'ann')).toBe(0)
      clock.advance(1)
      expect(await admitted(limiter, 1, 'ann')).toBe(1)
      await stalled.release()
      expect(await admitted(limiter, 1, 'ann')).toBe(0)
    })

    test('renews the slot of a long request', async () => {
      holdRenewals()
      const { limiter, clock } = setUp(kind, { limits: { concurrency: 2, lease: '1min' } })
      const long = await limiter.consume('ann')
      for (let i = 0; i < 9; i++) {
        clock.advance(MINUTE / 3)
        vi.advanceTimersByTime(MINUTE / 3)
        expect(await remaining(limiter, 'ann')).toEqual({ concurrency: 1 })
      }
      await long.release()
      expect(await remaining(limiter, 'ann')).toEqual({ concurrency: 2 })
    })

    test('is freed by close', async () => {
      const config = { name: 'jobs', limits: { concurrency: 1 } }
      const { limiter, store } = setUp(kind, config)
      const closing = open({ ...config, store })
      await closing.consume('ann')
      await closing.close()
      expect(await admitted(limiter, 2, 'ann')).toBe(1)
    })
  })
})
