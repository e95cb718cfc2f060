import { createLimiter, memoryStore } from '@headgate/core'
import { describe, expect, test, vi } from 'vitest'
import { testClock } from '../support/clock.ts'
import { from, key, remaining, times } from './client.ts'
import { frameworks } from './frameworks.ts'
import { serve, serveAsIs } from './serve.ts'

describe.each(frameworks)('$name: a limiter beneath another', (framework) => {
  test('is obeyed, and gives the outer charge back when it refuses', async () => {
    const app = await serve(framework, { limits: '5/min' }, { layers: { 'GET /report': ['2/min'] } })
    const responses = await app.sendAll([...times(4, '/report'), '/'])
    expect(responses.map(({ status }) => status)).toEqual([200, 200, 429, 429, 200])
    expect(responses.map(remaining)).toEqual(['1', '0', '0', '0', '2'])
  })

  test('frees the outer slot when it refuses', async () => {
    const app = await serve(framework, { limits: { concurrency: 1 } }, { layers: { 'GET /report': ['0/min'] } })
    expect(await app.statuses(['/report', '/'])).toEqual([429, 200])
  })

  test('shows every layer in the decision, the headers and the body', async () => {
    const layers = { 'GET /report': ['3/min', '1/min'] }
    const app = await serve(framework, { limits: '5/min', headers: 'draft-8' }, { layers })
    const [first, second] = await app.sendAll(times(2, '/report'))
    expect(app.calls[0].decision.limits.map(({ name }) => name)).toEqual(['min', 'min-2', 'min-3'])
    expect(first.headers.ratelimit).toBe('"min";r=4;t=12, "min-2";r=2;t=20, "min-3";r=0;t=60')
    expect(second.headers.ratelimit).toBe(first.headers.ratelimit)
    expect(second.body.limit).toBe('min-3')
  })

  test('leaves the headers to the outer limit when that is tighter', async () => {
    const app = await serve(framework, { limits: '2/min' }, { layers: { 'GET /report': ['100/min'] } })
    expect((await app.send('/report')).headers['x-ratelimit-limit']).toBe('2')
  })

  test('inherits the store, and keeps its counters apart on it', async () => {
    const app = await serve(
      framework,
      {},
      { layers: { 'GET /a': ['100/min'], 'GET /b': ['1/min'], 'GET /c': ['1/min'] } },
    )
    expect(await app.statuses(['/a', '/a', '/b', '/b', '/c'])).toEqual([200, 200, 200, 429, 200])
    app.clock.advance(60_000)
    expect(await app.statuses(['/b'])).toEqual([200])
  })

  test('inherits the caller, and asks for it once', async () => {
    const caller = vi.fn((request) => request.headers['x-api-key'])
    const app = await serve(framework, { identify: { caller } }, { layers: { 'GET /': ['1/min'] } })
    expect(await app.statuses([key('a'), key('b'), key('a')])).toEqual([200, 200, 429])
    expect(caller).toHaveBeenCalledTimes(3)
  })

  test('identifies the caller itself on a route that the outer one exempts', async () => {
    const config = { identify: { apiKey: { lookup: (id: string) => id } }, routes: { '/': false as const } }
    const app = await serve(framework, config, { layers: { 'GET /': ['1/min'] } })
    expect(await app.statuses([key('a'), key('b'), key('a')])).toEqual([200, 200, 429])
  })

  test('inherits proxies, response options and listeners', async () => {
    const config = { trustProxy: 1, docsUrl: 'https://example.com/limits' }
    const app = await serve(framework, config, { layers: { 'GET /': ['1/min'] } })
    const refused = vi.fn()
    app.limiter.on('refused', refused)
    const responses = await app.sendAll([from('203.0.113.1'), from('203.0.113.2'), from('203.0.113.1')])
    expect(responses.map(({ status }) => status)).toEqual([200, 200, 429])
    expect(responses[2].body.documentation_url).toBe(config.docsUrl)
    expect(refused).toHaveBeenCalledOnce()
  })

  test('inherits allow, unless it sets its own', async () => {
    const layers = { 'GET /a': ['1/min'], 'GET /b': [{ limits: '1/min', allow: [] }] }
    const app = await serve(framework, { limits: '1/min', allow: 'loopback' }, { layers })
    expect(await app.statuses(['/a', '/a', '/b', '/b'])).toEqual([200, 200, 200, 429])
  })

  test('counts a request that the outer one skips', async () => {
    const app = await serve(framework, { skip: () => true }, { layers: { 'GET /': ['1/min'] } })
    expect(await app.statuses(times(2, '/'))).toEqual([200, 429])
  })

  test('keeps what it sets itself', async () => {
    const layers = { 'GET /': [{ limits: '1/min', headers: 'draft-7' as const }] }
    const { headers } = await (await serve(framework, { limits: '5/min' }, { layers })).send()
    expect([headers.ratelimit, headers['x-ratelimit-limit']]).toEqual(['limit=1, remaining=0, reset=60', undefined])
  })

  test('refunds and settles through the one decision', async () => {
    const app = await serve(
      framework,
      { limits: { name: 'tokens', rate: '100/min' } },
      {
        layers: { 'GET /': ['1/min'] },
        handle: ({ decision }) => (app.calls.length === 1 ? decision.refund() : decision.settle('tokens', 40)),
      },
    )
    expect(await app.statuses(times(3, '/'))).toEqual([200, 200, 429])
    expect(await app.left()).toBe(60)
  })

  test('counts a request once if it is the same limiter', async () => {
    const limiter = createLimiter({ limits: '2/min', store: memoryStore({ clock: testClock() }) })
    const app = await serveAsIs(framework, limiter, { layers: { 'GET /': [limiter] } })
    expect(await app.statuses(times(3, '/'))).toEqual([200, 200, 429])
  })

  test('does not repeat the warning about proxies', async () => {
    const app = await serve(framework, { limits: '5/min' }, { layers: { 'GET /': ['5/min'] } })
    await app.send('/', from('203.0.113.7'))
    expect(app.warnings).toEqual(['TRUSTS_NO_PROXY'])
  })
})
