import type { AddressInfo } from 'node:net'
import express from 'express'
import { rateLimit } from 'headgate/express'

const app = express()
app.use(rateLimit({ limits: ['5/min', '1000/day'], routes: { 'GET /health': false } }))

app.get('/hello', (req, res) => {
  res.json({ limits: req.rateLimit.limits })
})
app.post('/export', rateLimit('2/hour'), (_req, res) => {
  res.json({ exported: true })
})
app.get('/health', (_req, res) => {
  res.send('ok')
})

const server = app.listen(Number(process.env.PORT || 3000), '127.0.0.1', (error) => {
  if (error) throw error
  console.log(`Try: curl -i http://127.0.0.1:${(server.address() as AddressInfo).port}/hello`)
})
