import { once } from 'node:events'
import type { AddressInfo } from 'node:net'
import type { Config } from '@headgate/core'
import { rateLimit } from '@headgate/express'
import express from 'express'
import { describe, expect, onTestFinished, test } from 'vitest'
import { stores } from '../support/stores.ts'
import { heard, remaining, setUp } from './harness.ts'

describe.each(stores)('counting by outcome on $name', (kind) => {
  /** An app that answers with the status in the path. Only a response has an outcome. */
  async function serve(config: Config, beforeAnswer?: () => Promise<void>) {
    const { limiter } = setUp(kind, { ...config, identify: { caller: () => 'ann' } })
    const app = express().use(rateLimit(limiter))
    app.get('/:status', async (request, response) => {
      await beforeAnswer?.()
      response.sendStatus(Number(request.params.status))
    })
    const server = app.listen(0, '127.0.0.1')
    onTestFinished(() => void server.close().closeAllConnections())
    await once(server, 'listening')
    const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
    const send = async (status: number) => {
      const response = await fetch(`${origin}/${status}`)
      return response.status === 429 ? ((await response.json()) as { error: string }).error : response.status
    }
    return { limiter, send }
  }

  test.each([
    ['failures', 6],
    ['successes', 7],
    ['all', 4],
    [async (status: number) => status === 404, 8],
  ] as const)('count: %s leaves %i of 9', async (count, min) => {
    const { limiter, send } = await serve({ limits: [{ rate: '9/min', count }, '9/day'] })
    for (const status of [200, 304, 400, 404, 500]) await send(status)
    await expect.poll(() => remaining(limiter, 'ann')).toEqual({ min, day: 4 })
  })

  test('a count callback that throws leaves the request charged, and warns', async () => {
    const { limiter, send } = await serve({ limits: { rate: '9/min', count: () => Promise.reject(new Error('oops')) } })
    const warnings = heard(limiter, 'warning')
    await send(200)
    await expect.poll(() => warnings).toMatchObject([{ code: 'CALLBACK_FAILED' }])
    expect(await remaining(limiter, 'ann')).toEqual({ min: 8 })
  })

  describe.each(['config', 'limit'])('with a penalty on the %s', (place) => {
    const limit = { rate: '2/15min', algorithm: 'sliding-log', count: 'failures' } as const
    const penalty = { block: '1hour' }
    const config = place === 'config' ? { limits: limit, penalty } : { limits: { ...limit, penalty } }

    test.each([
      [401, 'temporarily_blocked'],
      [500, 'rate_limit_exceeded'],
    ])('two %is lead to %s', async (status, error) => {
      const { send } = await serve(config)
      expect([await send(status), await send(status), await send(200)]).toEqual([status, status, error])
    })

    test('requests in flight fill the limit, but lead to no block', async () => {
      let answer = () => {}
      const answering = new Promise<void>((resolve) => {
        answer = resolve
      })
      const { limiter, send } = await serve(config, () => answering)
      const refusals = heard(limiter, 'refused')
      const responses = Array.from({ length: 6 }, () => send(200))
      await expect
        .poll(() => refusals.map(({ decision }) => decision.outcome), { timeout: 10_000 })
        .toEqual(Array(4).fill('limited'))
      answer()
      await Promise.all(responses)
      await expect.poll(() => remaining(limiter, 'ann')).toEqual({ '15min': 2 })
      expect(await send(200)).toBe(200)
    })
  })
})
