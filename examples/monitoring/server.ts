// An API that reports its limits to Prometheus. Run it with `npx tsx examples/monitoring/server.ts`.
import type { AddressInfo } from 'node:net'
import express from 'express'
import { rateLimit } from 'headgate/express'
import { prometheus } from 'headgate/metrics/prometheus'
import { register } from 'prom-client'

const limit = rateLimit({
  limits: ['10/hour', { name: 'stricter', rate: '5/hour', shadow: true }],
  routes: { 'GET /reports/:id': '2/hour' },
})
prometheus(limit.limiter, { name: 'api' })

const app = express()
// Ahead of the limiter, so that a scrape is neither refused nor counted.
app.get('/metrics', async (_request, response) => {
  response.type(register.contentType).send(await register.metrics())
})
app.use(limit)
app.get('/', (_request, response) => response.json({ hello: 'world' }))
app.get('/reports/:id', (request, response) => response.json({ report: request.params.id }))

const server = app.listen(Number(process.env.PORT ?? 3000), '127.0.0.1', (error) => {
  if (error) throw error
  const { port } = server.address() as AddressInfo
  console.log(`Listening on http://127.0.0.1:${port}`)
  console.log('Call / or /reports/1 a dozen times, then read /metrics.')
})
