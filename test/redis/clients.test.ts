import { createLimiter } from '@headgate/core'
import { redisStore } from '@headgate/redis'
import * as ioredis6 from 'ioredis'
import * as ioredis5 from 'ioredis5'
import { describe, expect, inject, onTestFinished, test, vi } from 'vitest'
import { testClock } from '../support/clock.ts'
import { startProxy } from '../support/proxy.ts'
import { until } from '../support/redis.ts'
import { clusterNodes, isolated, redis, redisUrl } from '../support/stores.ts'
import { admitted, isUp, outcomes, owned, ownRedis, used, watched } from './harness.ts'

const VERSIONS = [
  { version: 5, ...(ioredis5 as unknown as typeof ioredis6) },
  { version: 6, ...ioredis6 },
]
const OPTIONS = [
  {},
  { keyPrefix: 'app:' },
  { keyPrefix: '{app}:' },
  { lazyConnect: true },
  { enableOfflineQueue: false },
  { enableAutoPipelining: true },
  { stringNumbers: true },
  { replyMapping: 'resp3' },
]
const LEVELS = [
  { rate: '2/min', algorithm: 'sliding-log' as const },
  { rate: '30/min', by: 'all' as const },
]

async function proxied() {
  const proxy = await startProxy(inject('redisPort'))
  onTestFinished(proxy.stop)
  return proxy
}

describe.each(VERSIONS)('ioredis $version', ({ Redis, Cluster }) => {
  describe.each(OPTIONS)('with %j', (options: any) => {
    test.each(['single', 'cluster'])('works from a cold start (%s)', async (kind) => {
      const client = kind === 'single' ? new Redis(redisUrl, options) : new Cluster(clusterNodes, options)
      const store = redisStore({ client: owned(client), clock: testClock(), ...isolated() })
      const limiter = watched(store, { limits: LEVELS })
      const counts = await Promise.all(Array.from({ length: 20 }, (_, i) => admitted(limiter, 3, `caller-${i}`)))
      expect([Math.max(...counts), counts.reduce((sum, count) => sum + count)]).toEqual([2, 30])
      expect(limiter.news).toEqual([])
    })
  })

  describe.each([{}, { autoResendUnfulfilledCommands: false }, { maxRetriesPerRequest: 0 }, { commandTimeout: 200 }])(
    'with %j',
    (options) => {
      test.each([false, true])('a lost reply is charged once (link stays cut: %s)', async (staysCut) => {
        const proxy = await proxied()
        const client = owned(new Redis(proxy.url, options))
        const limiter = watched(redisStore({ client, prefix: isolated().prefix }))
        await used(limiter)

        proxy.loseNextReply(staysCut)
        const [decision] = await Promise.all([limiter.consume('a'), limiter.consume('a')])
        proxy.restore()
        expect(await used(limiter)).toBe(2)

        proxy.loseNextReply(staysCut)
        await decision.settle('month', 10)
        proxy.restore()
        expect(await used(limiter)).toBe(11)
      })
    },
  )

  test('twenty requests through a cut link are each charged once', async () => {
    const proxy = await proxied()
    const limiter = watched(redisStore({ client: owned(new Redis(proxy.url)), prefix: isolated().prefix }))
    await used(limiter)
    proxy.cut()
    expect(new Set(await outcomes(limiter, 20))).toEqual(new Set(['allowed']))
    proxy.restore()
    await isUp(limiter)
    expect(await used(limiter)).toBe(20)
  })
})

test("the user's client is left open and unchanged", async () => {
  const client = owned(new ioredis6.Redis(redisUrl, { keyPrefix: `${isolated().prefix}:` }))
  await client.ping()
  const snapshot = () => [{ ...client.options }, Object.keys(client), client.eventNames()]
  const before = snapshot()
  const limiter = watched(redisStore({ client }))
  await used(limiter)
  await limiter.consume('a')
  await limiter.close()
  expect(snapshot()).toEqual(before)
  expect(await client.ping()).toBe('PONG')
  expect(await redis.keys(`${client.options.keyPrefix}headgate:1:*`)).not.toEqual([])
})

test('its own client connects with the first limiter, closes with the last, and can open again', async () => {
  const server = await ownRedis()
  const others = async () => (await server.call('client', 'list')).trim().split('\n').length - 1
  const store = redisStore({ url: ` 127.0.0.1:${server.port}\n` })
  expect(await others()).toBe(0)
  const [first, second] = [watched(store), watched(store)]
  await used(first)
  await first.consume('a')
  await first.close()
  expect(await used(second)).toBe(1)
  await second.close()
  await until(async () => (await others()) === 0)
  expect(await used(watched(store))).toBe(1)
})

test('the decisions of one turn, with all their limits, are one script call', async () => {
  const server = await ownRedis()
  const limits = ['9/s', '99/min', { rate: '999/day', by: 'org' as const }, { concurrency: 9 }]
  const limiter = watched(redisStore({ url: server.url, timeout: '20s' }), { limits, penalty: { block: '1min' } })
  await used(limiter)
  await server.call('config', 'resetstat')
  await Promise.all(Array.from({ length: 20 }, (_, i) => limiter.consume({ id: i, org: 'x' })))
  expect(await server.call('info', 'commandstats')).toMatch(/cmdstat_evalsha:calls=1,/)
})

test("it goes by Redis's clock, whatever this machine's says", async () => {
  const { prefix } = isolated()
  const limits = ['5/month', { rate: '5/hour', algorithm: 'sliding-log' as const }]
  let total = 0
  for (const skewMs of [0, 10_000, -10_000, 100 * 86_400_000, -100 * 86_400_000]) {
    vi.setSystemTime(Date.now() + skewMs)
    const limiter = watched(redisStore({ client: redis, prefix, timeout: '5s' }), { limits })
    total += await admitted(limiter, 2)
    vi.useRealTimers()
    expect(limiter.news).toEqual([])
  }
  expect(total).toBe(5)
})

test('unnamed configs on one client do not collide', async () => {
  const options = { client: redis, ...isolated() }
  const [wide, narrow] = ['100/min', '1/min'].map((limits) => createLimiter({ store: redisStore(options), limits }))
  await outcomes(wide as any, 5)
  expect(await outcomes(narrow as any, 2)).toEqual(['allowed', 'limited'])
})

test('a second store from the same URL and prefix is warned of', async () => {
  const options = { url: redisUrl, ...isolated() }
  watched(redisStore(options))
  const codes: string[] = []
  await used(watched(redisStore(options)).on('warning', ({ code }) => codes.push(code)))
  expect(codes).toEqual(['DUPLICATE_STORE'])
})

test.each([
  [{}, /needs "client" or "url"/],
  [{ url: undefined }, /needs "client" or "url"/],
  [{ url: '' }, /^url: is not a Redis URL/],
  [{ url: 'http://user:s3cret@127.0.0.1' }, /^url: is not a Redis URL(?!.*s3cret)/],
  [{ client: {} }, /^client: an object is not an ioredis client/],
  [{ client: redis, url: redisUrl }, /both "client" and "url"/],
  [{ client: redis, prefix: '{app}' }, /^prefix: has a brace/],
  [{ client: redis, timeout: 0 }, /^timeout: 0 is too short/],
  [{ client: redis, ttl: 5 }, /^ttl: is not an option here/],
])('bad options are refused (%#)', (options, message) => {
  expect(() => redisStore(options as any)).toThrow(message)
})
