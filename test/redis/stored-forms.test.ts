import { readdirSync, readFileSync } from 'node:fs'
import type { Config } from '@headgate/core'
import { redisStore } from '@headgate/redis'
import { expect, test } from 'vitest'
import { isolated, redis } from '../support/stores.ts'
import { watched } from './harness.ts'

// Each fixture is what a release wrote to Redis, and what it then answered. Add new ones; never change an old one.
const FOLDER = `${import.meta.dirname}/fixtures`

test.each(readdirSync(FOLDER))('what is stored in %s is read whole', async (file) => {
  const { now, configs, hashes, logs, questions } = JSON.parse(readFileSync(`${FOLDER}/${file}`, 'utf8'))
  const options = isolated()
  for (const [key, field, hex] of hashes) await redis.hset(options.prefix + key, field, Buffer.from(hex, 'hex'))
  for (const [key, score, member] of logs) await redis.zadd(options.prefix + key, score, member)

  let at = now
  const store = redisStore({ client: redis, clock: () => at, ...options })
  const limiters = configs.map((config: Config) => watched(store, { name: undefined, ...config }))
  for (const { config, afterMs, caller, options, answer } of questions) {
    at = now + afterMs
    const { outcome, retryAfterMs, limits } = await limiters[config].consume(caller, options)
    expect({ outcome, retryAfterMs: String(retryAfterMs), limits }).toEqual(answer)
  }
})
