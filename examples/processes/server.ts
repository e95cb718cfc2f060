// Three processes behind one port share a limit through the Redis at REDIS_URL.
import cluster from 'node:cluster'
import { once } from 'node:events'
import express from 'express'
import { rateLimit } from 'headgate/express'
import { redisStore } from 'headgate/redis'

if (cluster.isPrimary) {
  const workers = [cluster.fork(), cluster.fork(), cluster.fork()]
  const [listening] = await Promise.all(workers.map((worker) => once(worker, 'listening')))
  console.log(`Run this 11 times, and watch the pid change: curl -i http://127.0.0.1:${listening?.[0].port}/hello`)
} else {
  const store = redisStore({ url: process.env.REDIS_URL ?? '127.0.0.1:6379', timeout: process.env.REDIS_TIMEOUT })

  const app = express()
  app.use(rateLimit({ name: 'processes-example', store, limits: '10/hour' }))
  app.get('/hello', (_req, res) => {
    res.json({ pid: process.pid })
  })
  app.listen(Number(process.env.PORT || 3000), '127.0.0.1')
}
