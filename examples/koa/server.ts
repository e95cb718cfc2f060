import type { AddressInfo } from 'node:net'
import Router from '@koa/router'
import { RateLimit, rateLimit } from 'headgate/koa'
import Koa, { type Context } from 'koa'

class Reports {
  @RateLimit('1/min')
  async create(ctx: Context) {
    ctx.body = { created: true }
  }
}
const reports = new Reports()

const router = new Router()
router.get('/hello', (ctx) => {
  ctx.body = { limits: ctx.state.rateLimit.limits }
})
router.post('/export', rateLimit('2/hour'), (ctx) => {
  ctx.body = { exported: true }
})
router.post('/reports', (ctx) => reports.create(ctx))
router.get('/health', (ctx) => {
  ctx.body = 'ok'
})

const app = new Koa()
app.use(rateLimit({ limits: ['5/min', '1000/day'], routes: { 'GET /health': false } }))
app.use(router.routes())

const server = app.listen(Number(process.env.PORT || 3000), '127.0.0.1', () => {
  console.log(`Try: curl -i http://127.0.0.1:${(server.address() as AddressInfo).port}/hello`)
})
