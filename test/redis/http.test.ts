import { once } from 'node:events'
import { get } from 'node:http'
import type { AddressInfo } from 'node:net'
import type { Config, Limiter } from '@headgate/core'
import { rateLimit as forExpress } from '@headgate/express'
import { rateLimit as forFastify } from '@headgate/fastify'
import { rateLimit as forKoa } from '@headgate/koa'
import { redisStore } from '@headgate/redis'
import express from 'express'
import Fastify from 'fastify'
import Koa from 'koa'
import { describe, expect, onTestFinished, test } from 'vitest'
import { HOST } from '../support/redis.ts'
import { ownRedis, used, watched } from './harness.ts'

const APPS = {
  express: (limiter: Limiter, handle: () => string) =>
    express()
      .use(forExpress(limiter), (_, res) => void res.send(handle()))
      .listen(0, HOST),
  koa: (limiter: Limiter, handle: () => string) =>
    new Koa()
      .use(forKoa(limiter))
      .use((ctx) => (ctx.body = handle()))
      .listen(0, HOST),
  async fastify(limiter: Limiter, handle: () => string) {
    const app = Fastify().register(forFastify, { limiter }).get('/', handle)
    await app.listen({ port: 0, host: HOST })
    return app.server
  },
}

describe.each(Object.entries(APPS))('%s', (_, listen) => {
  async function start(config: Config, timeout?: string) {
    const redis = await ownRedis()
    const limiter = watched(redisStore({ url: redis.url, timeout }), { limits: '2/month', ...config })
    const handled: string[] = []
    const server = await listen(limiter, () => String(handled.push('ran')))
    if (!server.listening) await once(server, 'listening')
    onTestFinished(() => void server.close().closeAllConnections())
    await used(limiter)
    return { redis, limiter, server, handled, url: `http://${HOST}:${(server.address() as AddressInfo).port}/` }
  }

  test('an outage goes unnoticed by clients', async () => {
    const { redis, url } = await start({})
    expect((await fetch(url)).status).toBe(200)
    redis.freeze()
    const [second, third] = [await fetch(url), await fetch(url)]
    expect([second.status, second.headers.get('x-ratelimit-remaining'), third.status]).toEqual([200, '0', 429])
  })

  test("under 'deny' it is a 503 that says nothing of Redis", async () => {
    const { redis, url } = await start({ onStoreError: 'deny' })
    await redis.call('config', 'set', 'maxmemory', 1)
    const response = await fetch(url)
    expect([response.status, response.headers.get('retry-after'), await response.json()]).toEqual([
      503,
      '1',
      { error: 'rate_limiter_unavailable', message: 'The rate limiter is unavailable', retry_after: 1 },
    ])
  })

  test('a request whose client left while Redis was slow does not run its handler', async () => {
    const { redis, limiter, server, handled, url } = await start({}, '20s')
    redis.freeze()
    const request = get(url).on('error', () => {})
    const [, response] = await once(server, 'request')
    request.destroy()
    await once(response, 'close')
    redis.thaw()
    await used(limiter)
    expect(await (await fetch(url)).text()).toBe('1')
    expect(handled).toHaveLength(1)
  })
})
