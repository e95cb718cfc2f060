import assert from 'node:assert'
import { createServer } from 'node:http'
import { Duplex } from 'node:stream'
import fastifyRateLimit from '@fastify/rate-limit'
import { hitlimit as hitlimitExpress } from '@joint-ops/hitlimit'
import { hitlimit as hitlimitFastify } from '@joint-ops/hitlimit/fastify'
import express from 'express'
import { rateLimit as expressRateLimit } from 'express-rate-limit'
import Fastify from 'fastify'
import { rateLimit as headgateExpress } from 'headgate/express'
import { rateLimit as headgateFastify } from 'headgate/fastify'
import { rateLimit as headgateKoa } from 'headgate/koa'
import { SignJWT } from 'jose'
import Koa from 'koa'
import koaRateLimit from 'koa-ratelimit'

const CALLERS = 10_000
const CONNECTIONS = 32
const WINDOW_MS = 3_600_000
const SECRET = Buffer.alloc(32, 'secret')

const counters = new Map()
function floor(address, target, set, count) {
  const counter = counters.get(address) ?? counters.set(address, { hits: 0 }).get(address)
  target[set]('x-ratelimit-limit', String(count))
  target[set]('x-ratelimit-remaining', String(count - ++counter.hits))
  target[set]('x-ratelimit-reset', String(Math.ceil((Date.now() + WINDOW_MS) / 1000)))
}

const hitlimitOptions = (limit) => ({ limit, window: WINDOW_MS, headers: { standard: false, legacy: true } })

/** Each sends the three X-RateLimit headers and no others. */
const APPS = {
  async Express(name, count, config) {
    const limiter = {
      floor: () => (req, res, next) => next(floor(req.socket.remoteAddress, res, 'setHeader', count)),
      Headgate: () => headgateExpress(config),
      usual: () => expressRateLimit({ limit: count, windowMs: WINDOW_MS, validate: false }),
      hitlimit: () => hitlimitExpress(hitlimitOptions(count)),
    }[name]
    const app = express().disable('etag')
    if (limiter) app.use(limiter())
    return createServer(app.get('/hello', (_, res) => res.end('hello')))
  },
  async Fastify(name, count, config) {
    const app = Fastify()
    await {
      floor: () =>
        app.addHook('onRequest', (req, reply, done) => done(floor(req.socket.remoteAddress, reply, 'header', count))),
      Headgate: () => app.register(headgateFastify, config),
      usual: () => app.register(fastifyRateLimit, { max: count, timeWindow: WINDOW_MS, cache: 2 * CALLERS }),
      hitlimit: () => app.register(hitlimitFastify, hitlimitOptions(count)),
    }[name]?.()
    await app.get('/hello', (_, reply) => void reply.send('hello')).ready()
    return app.server
  },
  async Koa(name, count, config) {
    const limiter = {
      floor: () => (ctx, next) => next(floor(ctx.req.socket.remoteAddress, ctx.res, 'setHeader', count)),
      Headgate: () => headgateKoa(config),
      usual: () => koaRateLimit({ driver: 'memory', db: new Map(), max: count, duration: WINDOW_MS }),
    }[name]
    const app = new Koa()
    if (limiter) app.use(limiter())
    return createServer(app.use((ctx) => (ctx.body = 'hello')).callback())
  },
}

const CREDENTIALS = {
  apiKey: {
    identify: { apiKey: { lookup: (id) => ({ id }) } },
    header: (n) => `x-api-key: key-${String(n).padStart(32, '0')}`,
  },
  jwt: {
    identify: { jwt: { secret: SECRET } },
    header: async (n) =>
      `authorization: Bearer ${await new SignJWT({ sub: `user-${n}` }).setProtectedHeader({ alg: 'HS256' }).sign(SECRET)}`,
  },
}

/**
 * Real servers and Node's real parser, fed through in-process streams: the kernel's share of a request is the same
 * for every contender, and is most of the noise. With `bare`, requests carry the credential and nothing reads it.
 */
export async function setUp(
  name,
  { framework, credential, flood, requestsPerRound = framework === 'Express' ? 5000 : 20_000 },
) {
  const count = flood ? 1 : 10_000
  const { identify, header } = CREDENTIALS[credential] ?? {}
  const server = await APPS[framework](name, count, { limits: { limit: count, window: WINDOW_MS }, identify })
  const callers = []
  for (let n = 0; n < (flood ? 1 : CALLERS); n++) {
    const lines = ['GET /hello HTTP/1.1', 'host: localhost', ...(header ? [await header(n)] : [])]
    callers.push({ address: `10.1.${n >> 8}.${n & 255}`, bytes: Buffer.from(`${lines.join('\r\n')}\r\n\r\n`) })
  }

  let [turn, left, open, latest, onDone] = [0, 0, 0]
  const ask = (socket) => {
    if (left-- <= 0) return --open === 0 && onDone()
    const { address, bytes } = callers[turn++ % callers.length]
    socket.remoteAddress = address
    socket.push(bytes)
  }
  const sockets = Array.from({ length: CONNECTIONS }, () => {
    const socket = new Duplex({
      decodeStrings: false,
      read() {},
      write(chunk, _, done) {
        if (typeof chunk === 'string' && chunk.startsWith('HTTP/')) {
          latest = chunk
          setImmediate(ask, socket)
        }
        done()
      },
    })
    server.emit('connection', socket)
    return socket
  })

  async function run(requests) {
    const before = process.cpuUsage()
    await new Promise((resolve) => {
      ;[left, open, onDone] = [requests, CONNECTIONS, resolve]
      sockets.forEach(ask)
    })
    const { user, system } = process.cpuUsage(before)
    return (user + system) / requests
  }

  return {
    warmUp: () => run(framework === 'Express' ? 2 * CALLERS : 8 * CALLERS),
    round: () => run(requestsPerRound),
    verify() {
      assert.match(latest, flood && name !== 'bare' ? /^HTTP\/1.1 429/ : /^HTTP\/1.1 200/)
      if (name === 'bare') return
      assert.equal(latest.match(/^(x-)?ratelimit/gim).length, 3)
      assert(Number(/x-ratelimit-remaining: (\d+)/i.exec(latest)[1]) < count, 'it did not count')
    },
  }
}
