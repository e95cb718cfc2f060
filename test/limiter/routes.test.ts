import type { Config } from '@headgate/core'
import { expect, test } from 'vitest'
import { admitted, open, remaining } from './harness.ts'

/** What a first request spends, by the name of the limit. Every limit here is 100 a day. */
async function spending(routes: Config['routes'], path: string, method?: string) {
  const limiter = open({ defaultTier: 'free', tiers: { free: named('tier') }, limits: named('app'), routes })
  const { limits } = await limiter.consume('ann', { method, path })
  return Object.fromEntries(limits.map(({ name, remaining }) => [name, 100 - remaining]))
}
const named = (name: string) => ({ name, rate: '100/day' })

const ROUTES = {
  '/api/*': { limits: named('api'), cost: 5 },
  'POST /api/:thing': named('writes'),
  '/api/cheap': { cost: 2 },
  '/api/dear': { cost: 9 },
  '/api/free': { cost: 0 },
  '/api/open/*': false,
  '/api/open/feed': named('feed'),
  '/api/own': { inherit: false, limits: named('own') },
} as const

test.each([
  ['GET /unknown', { tier: 1, app: 1 }],
  ['GET /api/x', { tier: 5, app: 5, api: 5 }],
  ['post /api/x', { tier: 5, app: 5, api: 5, writes: 5 }],
  ['GET /api/cheap', { tier: 2, app: 2, api: 2 }],
  ['GET /api/free', { tier: 0, app: 0, api: 0 }],
  ['GET /api/open/x', {}],
  ['GET /api/open/feed', { feed: 1 }],
  ['POST /api/own', { own: 1 }],
])('%s spends %j', async (request, spent) => {
  const [method, path] = request.split(' ')
  expect(await spending(ROUTES, path, method)).toEqual(spent)
})

test.each([
  ['/api/CHEAP', { tier: 5, app: 5, api: 5 }],
  ['/api/DEAR', { tier: 9, app: 9, api: 9 }],
  ['/api/open/../x', { tier: 5, app: 5, api: 5 }],
  ['/api/own/', { tier: 5, app: 5, api: 5, own: 5 }],
])('the spelling %s tightens but does not loosen', async (path, spent) => {
  expect(await spending(ROUTES, path)).toEqual(spent)
})

test('a route has one budget for its pattern, not one for each URL', async () => {
  const limiter = open({ routes: { 'GET /users/:id': '2/30day' } })
  await limiter.consume('ann', { path: '/users/1' })
  await limiter.consume('ann', { path: '/users/2', method: 'HEAD' })
  expect(await admitted(limiter, 1, 'ann', { path: '/users/3' })).toBe(0)
  expect(await remaining(limiter, 'bob')).toEqual({ 'GET /users/:id:30day': 2 })
})
