import { createServer } from 'node:http'
import { rateLimit } from '@headgate/express'
import { describe, expect, test, vi } from 'vitest'
import { from, listen, remaining, times } from './client.ts'
import { expresses } from './frameworks.ts'

const ok = (_, response) => response.end('ok')
const served = (app) => listen(createServer(app))

describe.each(expresses)('$name', ({ express }) => {
  test('middleware on a route limits that route alone, and routes that share it share its budget', async () => {
    const shared = rateLimit('2/hour')
    const app = await served(express().get('/a', shared, ok).get('/b', shared, ok).get('/c', ok))
    expect(await app.statuses(['/a', '/b', '/a', '/c'])).toEqual([200, 200, 429, 200])
  })

  test.each([
    ['a router', () => express.Router()],
    ['an app', () => express()],
  ])('in %s under a mount, rules take the full path, in any spelling', async (_, create) => {
    const handler = vi.fn(ok)
    const limit = rateLimit({ routes: { 'POST /t/:org/login': '1/hour' } })
    const app = await served(express().use('/t/:org', create().use(limit).post('/login', handler)))
    expect(await app.raw('POST /t/acme/login')).toBe(200)
    for (const path of [
      '/T/Other/login/',
      '/t/acme//login',
      'http://host/t/acme/login',
      '/t/acme/login#x',
      '/t/acme\\login#',
    ]) {
      expect([404, 429], path).toContain(await app.raw(`POST ${path}`))
    }
    expect(handler).toHaveBeenCalledOnce()
  })

  test('at the root of a mount, an exemption holds for the path as it was sent', async () => {
    const limit = rateLimit({ limits: '0/min', routes: { '/status': false } })
    const app = await served(express().use('/status', limit, ok))
    expect(await app.statuses(['/status', '/status?x=1', '/status/', '/status/x'])).toEqual([200, 200, 429, 429])
  })

  test('rules see a URL that earlier middleware rewrote', async () => {
    const rewrite = (request, _, next) => {
      request.url = '/new'
      next()
    }
    const app = await served(express().use(rewrite, rateLimit({ routes: { '/new': '0/min' } }), ok))
    expect(await app.statuses(['/old'])).toEqual([429])
  })

  test('a limiter after sign-in counts the user, beneath one that counts the address', async () => {
    const signIn = (request, _, next) => {
      request.user = request.headers['x-user']
      next()
    }
    const perUser = rateLimit({ limits: '1/hour', identify: { caller: (request) => request.user } })
    const app = await served(express().use(rateLimit('3/hour'), signIn, perUser, ok))
    const users = ['a', 'a', 'b', 'c', 'd'].map((user) => ({ 'x-user': user }))
    expect(await app.statuses(users)).toEqual([200, 429, 200, 200, 429])
  })

  test('Express’s own trust proxy is used, with no warning', async () => {
    const limit = rateLimit('1/hour')
    const warned = vi.fn()
    limit.limiter.on('warning', warned)
    const app = await served(express().set('trust proxy', 1).use(limit, ok))
    const chains = ['203.0.113.1', '203.0.113.2', '198.51.100.1, 203.0.113.1:99']
    expect([await app.statuses(chains.map(from)), warned.mock.calls]).toEqual([[200, 200, 429], []])
  })

  test('what another package left at req.rateLimit is not taken for a decision', async () => {
    const foreign = (request, _, next) => {
      request.rateLimit = { limit: 5, remaining: 4 }
      next()
    }
    const app = await served(express().use(foreign, rateLimit('2/hour'), ok))
    expect((await app.sendAll(times(2, '/'))).map(remaining)).toEqual(['1', '0'])
  })
})
