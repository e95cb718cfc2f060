import request from 'supertest'
import { expect, onTestFinished, test } from 'vitest'
import { ownRedis } from '../redis/harness.ts'
import { startExample } from './start.ts'

test('three processes on one Redis share one limit', async () => {
  const redis = await ownRedis()
  const example = await startExample('examples/processes/server.ts', { REDIS_URL: redis.url, REDIS_TIMEOUT: '10s' })
  onTestFinished(() => example.stop())

  const responses = []
  for (let i = 0; i < 12; i++) responses.push(await request(example.url).get('/hello').set('connection', 'close'))
  expect(responses.map(({ status }) => status)).toEqual([...Array(10).fill(200), 429, 429])
  expect(new Set(responses.slice(0, 10).map(({ body }) => body.pid)).size).toBe(3)
})
