import { describe, expect, test } from 'vitest'
import { stores } from '../support/stores.ts'
import { HOUR, heard, remaining, setUp } from './harness.ts'

// Waiters sleep on real timers, but are admitted only when the test moves the store's clock.
describe.each(stores)('acquire on $name', (kind) => {
  test('admits waiters in order as room appears, and waiting is no offence', async () => {
    const { limiter, clock } = setUp(kind, { limits: '1/10ms', penalty: { block: '1hour' } })
    const [admissions, refusals] = [heard(limiter, 'allowed'), heard(limiter, 'refused')]
    const waiters = [0, 1, 2, 3].map((request) => limiter.acquire('ann', { request }))
    for (const [i, waiter] of waiters.entries()) {
      expect((await waiter).outcome).toBe('allowed')
      expect(admissions).toHaveLength(i + 1)
      clock.advance(10)
    }
    expect(admissions.map(({ request }) => request)).toEqual([0, 1, 2, 3])
    expect(refusals).toEqual([])
  })

  test('lets no cheap call overtake a dear one', async () => {
    const { limiter, clock } = setUp(kind, { limits: '5/10ms' })
    await limiter.consume('ann', { cost: 4 })
    const [dear, cheap] = [limiter.acquire('ann', { cost: 5 }), limiter.acquire('ann')]
    expect(await remaining(limiter, 'ann')).toEqual({ '10ms': 1 })
    clock.advance(10)
    expect((await dear).allowed).toBe(true)
    clock.advance(10)
    expect((await cheap).allowed).toBe(true)
  })

  test('returns the refusal at once when waiting would not help', async () => {
    const { limiter } = setUp(kind, { limits: '1/hour' })
    await limiter.consume('ann')
    await limiter.ban('bob')
    expect(await limiter.acquire('ann', { maxWait: '59min' })).toMatchObject({ outcome: 'limited', retryAfterMs: HOUR })
    expect((await limiter.acquire('ann', { cost: 2 })).outcome).toBe('oversized')
    expect((await limiter.acquire('bob')).outcome).toBe('banned')
  })

  test('gives up after maxWait, in line or waiting for a slot', async () => {
    const { limiter } = setUp(kind, { limits: { concurrency: 1 } })
    const holder = await limiter.consume('ann')
    expect((await limiter.acquire('ann', { maxWait: 10 })).outcome).toBe('limited')
    const patient = limiter.acquire('ann')
    expect((await limiter.acquire('ann', { maxWait: 10 })).outcome).toBe('limited')
    await holder.release()
    expect((await patient).outcome).toBe('allowed')
  })

  test('runs no more jobs at once than there are slots', async () => {
    const { limiter } = setUp(kind, { limits: { concurrency: 3 } })
    let [running, most] = [0, 0]
    const job = async () => {
      const decision = await limiter.acquire('jobs')
      most = Math.max(most, ++running)
      await new Promise(setImmediate)
      running--
      await decision.release()
    }
    await Promise.all(Array.from({ length: 20 }, job))
    expect(most).toBeLessThanOrEqual(3)
    expect(await remaining(limiter, 'jobs')).toEqual({ concurrency: 3 })
  })

  test('rejects with the reason of an abort, and spends nothing', async () => {
    const { limiter } = setUp(kind, { limits: ['1/90day', '9/day'] })
    const reason = new Error('enough')
    await expect(limiter.acquire('ann', { signal: AbortSignal.abort(reason) })).rejects.toBe(reason)
    await limiter.consume('ann')
    const controller = new AbortController()
    const waiters = Promise.allSettled([1, 2].map(() => limiter.acquire('ann', { signal: controller.signal })))
    setTimeout(() => controller.abort(reason), 10)
    expect(await waiters).toEqual(Array(2).fill({ status: 'rejected', reason }))
    expect(await remaining(limiter, 'ann')).toEqual({ '90day': 0, day: 8 })
  })

  test("holds a call for a leaky bucket's delay", async () => {
    const { limiter } = setUp(kind, { limits: { rate: '1/hour', algorithm: 'leaky-bucket' } })
    expect((await limiter.acquire('ann')).delayMs).toBe(0)
    await expect(limiter.acquire('ann', { signal: AbortSignal.timeout(20) })).rejects.toMatchObject({
      name: 'TimeoutError',
    })
  })

  test('gives back a place that is too far off, before the next in line takes one', async () => {
    const { limiter } = setUp(kind, { limits: [{ rate: '1/hour', algorithm: 'leaky-bucket', queue: 5 }, '9/day'] })
    await limiter.consume('ann')
    const refusals = await Promise.all([1, 2, 3].map(() => limiter.acquire('ann', { maxWait: '30min' })))
    for (const refusal of refusals) {
      expect(refusal).toMatchObject({ outcome: 'limited', refusedBy: 'hour', delayMs: 0 })
      expect(refusal.retryAfterMs).toBeLessThan(HOUR)
    }
    expect(await limiter.consume('ann')).toMatchObject({ delayMs: HOUR, limits: [{}, { remaining: 7 }] })
  })
})
