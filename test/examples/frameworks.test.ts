import { expect, onTestFinished, test } from 'vitest'
import { startExample } from './start.ts'

test.each([
  ['express', []],
  ['fastify', []],
  ['koa', [200, 429]],
])('the %s example limits the app and one route, and exempts another', async (name, reports) => {
  const { url, stop } = await startExample(`examples/${name}/server.ts`)
  onTestFinished(() => stop())
  async function statuses(method: string, path: string, count: number) {
    const seen = []
    while (seen.length < count) seen.push((await fetch(url + path, { method })).status)
    return seen
  }

  expect(await (await fetch(`${url}/hello`)).json()).toMatchObject({ limits: [{ remaining: 4 }, { remaining: 999 }] })
  expect(await statuses('POST', '/export', 3)).toEqual([200, 200, 429])
  expect(await statuses('POST', '/reports', reports.length)).toEqual(reports)
  expect(await statuses('GET', '/hello', 6)).toContain(429)
  expect(await statuses('GET', '/health', 1)).toEqual([200])
})
