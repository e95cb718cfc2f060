import type * as Client from '@headgate/client'
import { rateLimit } from '@headgate/express'
import cors from 'cors'
import express from 'express'
import type { Browser } from 'playwright-core'
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest'
import { bundleClient } from '../client/bundle.ts'
import { serve } from '../client/serve.ts'
import { launchChromium } from './chromium.ts'

/** A global of the page. */
declare const client: typeof Client

const { code } = await bundleClient()
const PAGE = `<script type="module">import * as client from './client.js'; window.client = client</script>`

let browser: Browser
beforeAll(async () => {
  browser = await launchChromium()
})
afterAll(() => browser?.close())

/** A page on one origin, and an API behind Headgate on another. */
async function openPage(config: Parameters<typeof rateLimit>[0]) {
  const statuses: number[] = []
  const api = express()
    .use(cors(), (_, response, next) => {
      response.on('finish', () => statuses.push(response.statusCode))
      next()
    })
    .use(rateLimit(config), express.text({ type: '*/*' }), (request, response) => void response.send(request.body))
  const site = express()
    .get('/client.js', (_, response) => void response.type('js').send(code))
    .get('/', (_, response) => void response.send(PAGE))

  const [apiUrl, siteUrl, page] = await Promise.all([serve(api), serve(site), browser.newPage()])
  onTestFinished(() => page.close())
  await page.goto(siteUrl)
  return { page, apiUrl, statuses }
}

it.each(['x-ratelimit', 'draft-6', 'draft-7', 'draft-8'] as const)('reads %s across origins', async (headers) => {
  const { page, apiUrl } = await openPage({ limits: { rate: '1/hour', algorithm: 'sliding-log' }, headers })
  const [first, second] = await page.evaluate(async (url) => {
    const api = client.createFetch()
    return [await api(url), await api(url)].map((response) => client.parseRateLimit(response.headers))
  }, apiUrl)
  const aboutAnHour = expect.closeTo(3_600_000, -5)
  expect(first).toEqual({ limit: 1, remaining: 0, resetMs: aboutAnHour })
  expect(second).toEqual({ limit: 1, remaining: 0, resetMs: aboutAnHour, retryAfterMs: aboutAnHour })
})

it('paces cross-origin calls so that none is refused', async () => {
  const { page, apiUrl, statuses } = await openPage('10/s')
  await page.evaluate(async (url) => {
    const api = client.createFetch()
    await api(url)
    await Promise.all(Array.from({ length: 24 }, (_, index) => api(`${url}${index}`)))
  }, apiUrl)
  expect(statuses).toEqual(Array(25).fill(200))
})

it('sends a Request again after a refusal', async () => {
  const { page, apiUrl, statuses } = await openPage('1/2s')
  const echo = await page.evaluate(async (url) => {
    await fetch(url)
    return (await client.createFetch()(new Request(url, { method: 'POST', body: 'hello' }))).text()
  }, apiUrl)
  expect({ echo, statuses }).toEqual({ echo: 'hello', statuses: [200, 429, 200] })
})

it('aborts a held call', async () => {
  const { page, apiUrl, statuses } = await openPage('1/50s')
  const name = await page.evaluate(async (url) => {
    const api = client.createFetch()
    await api(url)
    return api(url, { signal: AbortSignal.timeout(50) }).catch((error) => error.name)
  }, apiUrl)
  expect({ name, statuses }).toEqual({ name: 'TimeoutError', statuses: [200] })
})

it("counts a relative URL against the page's origin", async () => {
  const { page } = await openPage('10/s')
  const caller = await page.evaluate(async () => {
    let asked = ''
    const acquire = async (origin: string) => {
      asked = origin
      return { allowed: true }
    }
    await client.createFetch({ limiter: { acquire } })('/client.js')
    return asked
  })
  expect(caller).toBe(new URL(page.url()).origin)
})
