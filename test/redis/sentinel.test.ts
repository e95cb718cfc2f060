import { redisStore } from '@headgate/redis'
import { Redis } from 'ioredis'
import { expect, onTestFinished, test } from 'vitest'
import { freePort, HOST, RedisServer, until } from '../support/redis.ts'
import { admitted, isUp, owned, ownRedis, used, watched } from './harness.ts'

async function startSentinelSet() {
  const master = await ownRedis()
  const replica = await ownRedis(`replicaof ${HOST} ${master.port}`)
  await until(async () => (await replica.call('info', 'replication')).includes('master_link_status:up'))
  const config = `sentinel monitor main ${HOST} ${master.port} 1\nsentinel down-after-milliseconds main 1000`
  const sentinel = await new RedisServer(await freePort(), config, ['--sentinel']).start()
  onTestFinished(() => sentinel.stop())
  await until(async () => (await sentinel.call('sentinel', 'replicas', 'main'))[0]?.includes('ok'))

  const sentinels = [{ host: HOST, port: sentinel.port }]
  const client = owned(new Redis({ sentinels, name: 'main', failoverDetector: true }))
  const limiter = watched(redisStore({ client }), { limits: '20/month' })
  await used(limiter)
  expect(await admitted(limiter, 5)).toBe(5)
  await until(async () => (await replica.call('keys', '*}')).length > 0)
  limiter.news.length = 0
  return { master, replica, sentinel, client, limiter }
}

test('when the master dies, limiting goes on and the new master gets every count', async () => {
  const { master, limiter } = await startSentinelSet()
  await master.kill()
  expect(await admitted(limiter, 10)).toBe(10)
  await isUp(limiter)
  expect(await used(limiter)).toBe(15)
  expect(await admitted(limiter, 10)).toBe(5)
  expect(limiter.news).toEqual(['down', 'up'])
})

test('with failoverDetector, a failover by hand moves the counting to the new master', async () => {
  const { replica, sentinel, client, limiter } = await startSentinelSet()
  await sentinel.call('sentinel', 'failover', 'main')
  await until(() => client.status === 'ready' && client.stream.remotePort === replica.port)
  expect(await admitted(limiter, 20)).toBe(15)
  expect(await used(watched(redisStore({ url: replica.url }), { limits: '20/month' }))).toBe(20)
})
