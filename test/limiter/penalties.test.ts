import type { Penalty } from '@headgate/core'
import { describe, expect, test } from 'vitest'
import { stores } from '../support/stores.ts'
import { admitted, DAY, HOUR, heard, MINUTE, type Moment, remaining, runTimeline, SECOND, setUp } from './harness.ts'

const blocked = (retryAfterMs: number) => ({ outcome: 'blocked' as const, retryAfterMs })
const banned = (retryAfterMs: number) => ({ outcome: 'banned' as const, retryAfterMs })

describe.each(stores)('$name', (kind) => {
  describe.each(['config', 'limit'])('a penalty on the %s', (place) => {
    const configOf = (penalty: Penalty) =>
      place === 'config' ? { limits: '1/s', penalty } : { limits: { rate: '1/s', penalty } }
    const timeline = (title: string, penalty: Penalty, moments: Moment[]) =>
      test(title, () => runTimeline(kind, configOf(penalty), moments))
    /** Spends the limit at `at`, and is refused once. */
    const offence = (at: number, expected: Moment[1]): Moment[] => [
      [at, 'allowed'],
      [at, expected],
    ]

    timeline('blocks with the refusal that completes an offence', { after: 3, block: '1min' }, [
      [0, 'allowed'],
      [0, 'limited'],
      [0, 'limited'],
      [0, blocked(MINUTE)],
      [MINUTE - 1, blocked(1)],
      [MINUTE, 'allowed'],
      [MINUTE, 'limited'],
    ])
    timeline('counts refusals within "within" of the first', { after: 2, within: '10s', block: '1min' }, [
      ...offence(0, 'limited'),
      ...offence(10_000, 'limited'),
      ...offence(19_999, blocked(MINUTE)),
    ])
    timeline('doubles each block, up to a day', { block: '7hour' }, [
      ...offence(0, blocked(7 * HOUR)),
      ...offence(7 * HOUR, blocked(14 * HOUR)),
      ...offence(21 * HOUR, blocked(DAY)),
    ])
    timeline('takes a factor and a longest block', { block: '10s', factor: 1.5, maxBlock: '30s' }, [
      ...offence(0, blocked(10_000)),
      ...offence(HOUR, blocked(15_000)),
      ...offence(2 * HOUR, blocked(22_500)),
      ...offence(3 * HOUR, blocked(30_000)),
    ])
    timeline('bans at offence number banAfter, for 30 days', { block: '1min', banAfter: 2 }, [
      ...offence(0, blocked(MINUTE)),
      ...offence(HOUR, banned(30 * DAY)),
      [HOUR + 30 * DAY - 1, banned(1)],
      [HOUR + 30 * DAY, 'allowed'],
    ])
    timeline('can ban for ever', { block: '1min', banAfter: 1, ban: 'forever' }, [
      ...offence(0, banned(Infinity)),
      [20_000 * DAY, banned(Infinity)],
    ])
    timeline('remembers until forgetAfter has passed since the block', { block: '1min', forgetAfter: '1hour' }, [
      ...offence(0, blocked(MINUTE)),
      ...offence(MINUTE + HOUR - 1, blocked(2 * MINUTE)),
      ...offence(3 * MINUTE + 2 * HOUR - 1, blocked(MINUTE)),
    ])
    timeline('adds nothing for requests during a block', { block: '1min', banAfter: 3 }, [
      ...offence(0, blocked(MINUTE)),
      [0, blocked(MINUTE)],
      [1, blocked(MINUTE - 1)],
      [30_000, blocked(30_000)],
      ...offence(MINUTE, blocked(2 * MINUTE)),
    ])
    timeline("reports the limit's wait where that is the longer", { block: '100ms' }, [
      ...offence(0, blocked(SECOND)),
      [SECOND, 'allowed'],
    ])
    timeline('blocks requests that cost nothing too', { block: '1min' }, [...offence(0, 'blocked'), [0, 'blocked', 0]])

    test('takes one burst for one offence', async () => {
      const { limiter } = setUp(kind, configOf({ block: '1min', banAfter: 2 }))
      const blocks = heard(limiter, 'blocked')
      await Promise.all(Array.from({ length: 40 }, () => limiter.consume('ann')))
      expect(await limiter.consume('ann')).toMatchObject(blocked(MINUTE))
      expect(blocks).toMatchObject([{ forMs: MINUTE, limit: place === 'limit' ? 's' : undefined }])
    })

    test('is cleared by reset, offences included', async () => {
      const { limiter } = setUp(kind, configOf({ block: '1min' }))
      await admitted(limiter, 2, 'ann')
      await limiter.reset('ann')
      expect((await limiter.consume('ann')).outcome).toBe('allowed')
      expect(await limiter.consume('ann')).toMatchObject(blocked(MINUTE))
    })
  })

  test("the config's penalty blocks the caller on every counted route, and spends nothing there", async () => {
    const routes = { '/login': '1/min', '/health': false as const }
    const { limiter } = setUp(kind, { limits: '9/day', routes, penalty: { block: '1hour' } })
    await admitted(limiter, 2, 'ann', { path: '/login' })
    expect((await limiter.consume('ann', { path: '/other' })).outcome).toBe('blocked')
    expect((await limiter.consume('ann', { path: '/health' })).outcome).toBe('exempt')
    expect((await limiter.consume('bob', { path: '/login' })).outcome).toBe('allowed')
    expect(await remaining(limiter, 'ann')).toMatchObject({ day: 8 })
  })

  test("a limit's penalty blocks its subject, where that limit applies", async () => {
    const { limiter } = setUp(kind, {
      limits: '9/day',
      routes: { '/login': { rate: '1/s', by: 'ip', penalty: { block: '1hour' } } },
    })
    const [ann, bob] = [
      { id: 'ann', ip: '192.0.2.1' },
      { id: 'bob', ip: '192.0.2.1' },
    ]
    await admitted(limiter, 2, ann, { path: '/login' })
    expect(await limiter.consume(bob, { path: '/login' })).toMatchObject({
      ...blocked(HOUR),
      refusedBy: '/login:s-by-ip',
    })
    expect((await limiter.consume(ann, { path: '/other' })).outcome).toBe('allowed')
    expect((await limiter.consume({ ...ann, ip: '192.0.2.2' }, { path: '/login' })).outcome).toBe('allowed')
  })

  test('a request that two limits refuse is one refusal', () =>
    runTimeline(kind, { limits: ['1/s', '1/min'], penalty: { after: 2, block: '1hour' } }, [
      [0, 'allowed'],
      [0, 'limited'],
      [0, 'blocked'],
    ]))

  test.each([
    [{ rate: '1/min', by: 'org' }, 'limited'],
    [{ rate: '1/min', by: 'all' }, 'limited'],
    [{ concurrency: 1 }, 'limited'],
    [{ rate: '1/min', shadow: true }, 'allowed'],
    [{ rate: '1/min', shadow: true, penalty: { block: '1hour' } }, 'allowed'],
  ] as const)("a refusal by %j is no one's offence", async (limit, outcome) => {
    const { limiter } = setUp(kind, { limits: ['9/s', limit], penalty: { block: '1hour' } })
    const ann = { id: 'ann', org: 'acme' }
    await admitted(limiter, 3, ann)
    expect((await limiter.consume(ann)).outcome).toBe(outcome)
  })

  test('a refusal during an outage is no offence', async () => {
    const { limiter, store } = setUp(kind, { limits: '1/min', penalty: { block: '1hour' } })
    await limiter.consume('ann')
    const { apply } = store
    store.apply = () => Promise.reject(new Error('down'))
    expect((await limiter.consume('ann')).outcome).toBe('limited')
    store.apply = apply
    expect((await limiter.consume('ann', { cost: 0 })).outcome).toBe('allowed')
  })
})
