import type { Limits } from '@headgate/core'
import { describe, expect, test } from 'vitest'
import { stores } from '../support/stores.ts'
import { admitted, DAY, HOUR, type Moment, runTimeline, setUp } from './harness.ts'

const wait = (retryAfterMs: number) => ({ outcome: 'limited' as const, retryAfterMs })
const held = (delayMs: number) => ({ allowed: true, delayMs })
const left = (remaining: number, resetMs: number) => ({ limits: [expect.objectContaining({ remaining, resetMs })] })
const never = { outcome: 'oversized' as const, retryAfterMs: Infinity }

describe.each(stores)('$name', (kind) => {
  const timeline = (title: string, limits: Limits, moments: Moment[]) =>
    test(title, () => runTimeline(kind, { limits }, moments))

  describe('token bucket', () => {
    timeline('spends its burst, then one token at a time', { rate: '10/s', burst: 2 }, [
      [0, left(1, 100)],
      [0, left(0, 200)],
      [0, wait(100)],
      [99, wait(1)],
      [100, 'allowed'],
      [100, wait(100)],
    ])
    timeline('lets one period see the burst and the count', '2/s', [
      [0, 'allowed'],
      [0, 'allowed'],
      [500, 'allowed'],
      [1000, 'allowed'],
      [1000, wait(500)],
    ])
    timeline('saves up no more than its burst', { rate: '10/s', burst: 2 }, [
      [0, 'allowed'],
      [HOUR, 'allowed'],
      [HOUR, 'allowed'],
      [HOUR, wait(100)],
    ])
    timeline('loses nothing to rounding', '3/s', [
      [0, 'allowed', 3],
      [0, wait(334)],
      [334, 'allowed'],
      [334, wait(333)],
      [667, 'allowed'],
      [667, wait(333)],
      [1000, 'allowed'],
    ])
    timeline('admits a cost above the burst when full, and leaves debt', { rate: '10/s', burst: 2 }, [
      [0, 'allowed'],
      [0, wait(100), 7],
      [100, left(0, 700), 7],
      [100, wait(600)],
      [700, 'allowed'],
    ])
    timeline('takes a cost up to a burst that is above the count', { rate: '10/s', burst: 30 }, [
      [0, never, 31],
      [0, left(0, 3000), 30],
    ])
    timeline('is exact at ten million per 30 days', '10000000/30day', [
      [0, left(0, 30 * DAY), 10_000_000],
      [0, wait(260)],
      [0, wait(2_591_999_741), 9_999_999],
      [2_591_999_740, wait(1), 9_999_999],
      [2_591_999_741, 'allowed', 9_999_999],
    ])
  })

  describe('leaky bucket', () => {
    const algorithm = 'leaky-bucket'
    timeline('holds all but the first, and refuses beyond the queue', { rate: '10/s', algorithm, queue: 2 }, [
      [0, held(0)],
      [0, held(100)],
      [0, held(200)],
      [0, { ...wait(100), delayMs: 0 }],
      [99, wait(1)],
      [100, held(200)],
      [350, held(50)],
      [1000, held(0)],
    ])
    timeline('only spaces requests when there is no queue', { rate: '10/s', algorithm, queue: 0 }, [
      [0, held(0)],
      [40, wait(60)],
      [100, held(0)],
    ])
    timeline('holds a request for the cost of those ahead', { rate: '10/s', algorithm }, [
      [0, held(0), 5],
      [0, held(500), 2],
      [0, held(0), 0],
      [0, held(700)],
    ])
    timeline(
      'holds for the slowest of two queues',
      [
        { rate: '10/s', algorithm },
        { rate: '60/min', algorithm },
      ],
      [
        [0, held(0)],
        [0, held(1000)],
      ],
    )
    test.each([
      ['2/s', 20],
      ['1/hour', 1],
    ])('at %s queues %i by default', async (rate, queue) => {
      const { limiter } = setUp(kind, { limits: { rate, algorithm } })
      expect(await admitted(limiter, queue + 3, 'ann')).toBe(queue + 1)
    })
  })

  describe('fixed window', () => {
    const algorithm = 'fixed-window'
    timeline('is aligned to the epoch, not to the first request', { rate: '2/10s', algorithm }, [
      [7000, left(1, 3000)],
      [8100, left(0, 1900)],
      [8100, wait(1900)],
      [9999, wait(1)],
      [10_000, left(1, 10_000)],
    ])
    timeline('lets twice the count through at a boundary', { rate: '2/s', algorithm }, [
      [999, 'allowed', 2],
      [1000, 'allowed', 2],
      [1000, wait(1000)],
    ])
    timeline(
      'is not prolonged by traffic',
      { rate: '3/s', algorithm },
      Array.from({ length: 12 }, (_, i): Moment => [i * 600, 'allowed']),
    )
  })

  describe('sliding log', () => {
    const algorithm = 'sliding-log'
    timeline('lets each entry go exactly one window after it came', { rate: '2/s', algorithm }, [
      [100, left(1, 1000)],
      [700, left(0, 1000)],
      [700, wait(400)],
      [1099, wait(1)],
      [1100, 'allowed'],
      [1100, wait(600)],
    ])
    timeline('waits for as many entries as a cost needs', { rate: '10/s', algorithm }, [
      [0, 'allowed', 3],
      [100, 'allowed', 3],
      [200, 'allowed', 4],
      [300, wait(700), 3],
      [300, wait(800), 4],
      [300, wait(900), 7],
      [1100, left(0, 1000), 6],
    ])
    timeline('counts every request of one millisecond', { rate: '3/s', algorithm }, [
      [0, 'allowed'],
      [0, 'allowed'],
      [0, 'allowed'],
      [0, wait(1000)],
      [1000, 'allowed', 3],
    ])
  })

  describe('sliding counter', () => {
    const algorithm = 'sliding-counter'
    timeline('weighs the previous window by its overlap', { rate: '10/s', algorithm }, [
      [500, left(0, 1500), 10],
      [500, wait(600)],
      [1099, wait(1)],
      [1100, 'allowed'],
      [1500, 'allowed', 4],
      [1500, wait(100)],
    ])
    timeline('does not round the overlap down', { rate: '3/s', algorithm }, [
      [0, 'allowed', 3],
      [1001, wait(333)],
      [1333, wait(1)],
      [1334, 'allowed'],
    ])
    timeline('forgets a window once a whole one has passed', { rate: '3/s', algorithm }, [
      [999, 'allowed', 3],
      [1999, wait(1), 3],
      [2000, 'allowed', 3],
    ])
  })

  describe.each(['token-bucket', 'leaky-bucket', 'fixed-window', 'sliding-log', 'sliding-counter'] as const)(
    '%s',
    (algorithm) => {
      timeline('never passes a cost above the count, and spends nothing on it', { rate: '5/s', algorithm }, [
        [0, never, 6],
        [0, 'allowed', 5],
      ])
      timeline('refuses everything at a count of 0', { rate: '0/s', algorithm }, [
        [0, never],
        [HOUR, never],
      ])
      timeline('passes a cost of 0 when spent', { rate: '1/hour', algorithm }, [
        [0, 'allowed'],
        [0, held(0), 0],
      ])
    },
  )
})
