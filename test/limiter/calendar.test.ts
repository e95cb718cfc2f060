import { describe, expect, test } from 'vitest'
import { stores } from '../support/stores.ts'
import { DAY, HOUR, runTimeline, setUp } from './harness.ts'

describe.each(stores)('$name', (kind) => {
  test.each([
    ['a day in UTC', '1/day', undefined, '2030-01-14T00:00Z', '2030-01-15T00:00Z'],
    ['a day in a half-hour zone', '1/day', 'Asia/Kolkata', '2030-01-14T00:00+05:30', '2030-01-15T00:00+05:30'],
    ['a day 14 hours ahead', '1/day', 'Pacific/Kiritimati', '2030-01-14T00:00+14:00', '2030-01-15T00:00+14:00'],
    ['a day of 23 hours', '1/day', 'America/New_York', '2024-03-10T00:00-05:00', '2024-03-11T00:00-04:00'],
    ['a day of 25 hours', '1/day', 'America/New_York', '2024-11-03T00:00-04:00', '2024-11-04T00:00-05:00'],
    ['a day of 24.5 hours', '1/day', 'Australia/Lord_Howe', '2024-04-07T00:00+11:00', '2024-04-08T00:00+10:30'],
    ['a day with no midnight', '1/day', 'America/Havana', '2024-03-10T01:00-04:00', '2024-03-11T00:00-04:00'],
    ['a day with two midnights', '1/day', 'America/Havana', '2024-11-03T00:00-04:00', '2024-11-04T00:00-05:00'],
    ['the day before a skipped one', '1/day', 'Pacific/Apia', '2011-12-29T00:00-10:00', '2011-12-31T00:00+14:00'],
    ['February', '1/month', undefined, '2030-02-01T00:00Z', '2030-03-01T00:00Z'],
    ['a leap February', '1/month', undefined, '2028-02-01T00:00Z', '2028-03-01T00:00Z'],
    ['December', '1/month', 'Asia/Tokyo', '2030-12-01T00:00+09:00', '2031-01-01T00:00+09:00'],
    ['a month with a clock change', '1/month', 'Europe/Paris', '2024-10-01T00:00+02:00', '2024-11-01T00:00+01:00'],
  ])('%s', (_title, limits, timeZone, from, to) => {
    const start = Date.parse(from)
    const length = Date.parse(to) - start
    return runTimeline(
      kind,
      { limits, timeZone },
      [
        [-1, 'allowed'],
        [-1, { retryAfterMs: 1 }],
        [0, 'allowed'],
        [0, { retryAfterMs: length }],
        [length - 1, { retryAfterMs: 1 }],
        [length, 'allowed'],
      ],
      start,
    )
  })

  test.each([
    ['1/24hour', 'token-bucket', DAY],
    ['1/2day', 'token-bucket', 2 * DAY],
    ['1/day', 'sliding-log', DAY],
    ['1/month', 'token-bucket', 30 * DAY],
    ['1/24hour', 'fixed-window', 12 * HOUR],
  ] as const)('%s as a %s ignores the time zone', (rate, algorithm, retryAfterMs) =>
    runTimeline(kind, { limits: { rate, algorithm }, timeZone: 'Asia/Tokyo' }, [
      [0, 'allowed'],
      [0, { retryAfterMs }],
    ]),
  )

  test('a refund after midnight leaves the new day alone', async () => {
    const { limiter, clock } = setUp(
      kind,
      { limits: '5/day', timeZone: 'Asia/Tokyo' },
      Date.parse('2030-01-14T23:59+09:00'),
    )
    const yesterday = await limiter.consume('ann', { cost: 3 })
    clock.advance(HOUR)
    await limiter.consume('ann', { cost: 4 })
    await yesterday.refund()
    expect(await limiter.usage('ann')).toMatchObject([{ remaining: 1 }])
  })
})
