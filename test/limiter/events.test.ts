import { describe, expect, test } from 'vitest'
import { stores } from '../support/stores.ts'
import { admitted, DAY, heard, MINUTE, setUp } from './harness.ts'

describe.each(stores)('events on $name', (kind) => {
  test('each request is allowed or refused, with its decision', async () => {
    const { limiter } = setUp(kind, { limits: '1/min' })
    const [allowed, refused, calls] = [
      heard(limiter, 'allowed'),
      heard(limiter, 'refused'),
      heard(limiter, 'store-call'),
    ]
    const first = await limiter.consume('ann', { request: 'first' })
    const second = await limiter.consume('ann', { request: 'second' })
    expect(allowed).toEqual([{ decision: first, caller: { id: 'ann' }, request: 'first', limit: undefined }])
    expect(refused).toEqual([{ decision: second, caller: { id: 'ann' }, request: 'second', limit: 'min' }])
    expect(calls).toEqual(Array(2).fill({ durationMs: expect.any(Number), failed: false }))
  })

  test.each([
    [undefined, 2],
    [0.5, 5],
    [1, 0],
  ])('near-limit at %s comes once a period, with %i left', async (nearLimit, remaining) => {
    const { limiter, clock } = setUp(kind, { limits: ['10/day', '99/min'], nearLimit })
    const events = heard(limiter, 'near-limit')
    await admitted(limiter, 12, 'ann')
    clock.advance(DAY)
    await admitted(limiter, 12, 'ann')
    expect(events).toMatchObject(Array(2).fill({ limit: 'day', status: { limit: 10, remaining } }))
  })

  test('blocked and banned come once, as each begins', async () => {
    const { limiter, clock } = setUp(kind, { limits: '1/s', penalty: { block: '1min', banAfter: 2, ban: '1day' } })
    const [blocks, bans] = [heard(limiter, 'blocked'), heard(limiter, 'banned')]
    await admitted(limiter, 4, 'ann')
    clock.advance(MINUTE)
    await admitted(limiter, 4, 'ann')
    expect(blocks).toMatchObject([{ forMs: MINUTE, caller: { id: 'ann' } }])
    expect(bans).toMatchObject([{ forMs: DAY, decision: { outcome: 'banned' } }])
  })

  test('a listener that fails breaks neither the request nor other listeners', async () => {
    const { limiter } = setUp(kind, { limits: '2/min' })
    limiter.on('allowed', () => {
      throw new Error('at once')
    })
    limiter.on('refused', () => Promise.reject(new Error('later')))
    const [allowed, warnings] = [heard(limiter, 'allowed'), heard(limiter, 'warning')]
    expect(await admitted(limiter, 4, 'ann')).toBe(2)
    expect(allowed).toHaveLength(2)
    expect(warnings).toMatchObject(
      ['at once', 'later'].map((message) => ({ code: 'LISTENER_FAILED', cause: { message } })),
    )
  })

  test('a listener can remove itself', async () => {
    const { limiter } = setUp(kind, { limits: '9/min' })
    let calls = 0
    const onlyOnce = () => {
      calls++
      limiter.off('allowed', onlyOnce)
    }
    const later = heard(limiter.on('allowed', onlyOnce), 'allowed')
    await admitted(limiter, 3, 'ann')
    expect([calls, later.length]).toEqual([1, 3])
  })
})
