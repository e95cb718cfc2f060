import { createLimiter } from '@headgate/core'
import { redisStore } from '@headgate/redis'
import { expect, it, onTestFinished, vi } from 'vitest'
import { startRedis, until } from '../support/redis.ts'
import { libraries } from './libraries.ts'

it.each(libraries)('$name follows Redis down and up again, and the outage is still logged', async ({ create }) => {
  const log = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
  const redis = await startRedis()
  const store = redisStore({ url: redis.url, timeout: '1s' })
  const limiter = createLimiter({ limits: '100/min', store, onStoreError: 'deny' })
  onTestFinished(async () => {
    await limiter.close()
    await redis.stop()
    log.mockRestore()
  })
  const { report, series } = create()
  const value = async (metric: string) => (await series(metric, { zeros: true }))['limiter=default']
  report(limiter)
  // A healthy limiter of the same name must not hide the outage.
  report(createLimiter('100/min'))

  await limiter.consume('a')
  expect(await value('store_up')).toBe(1)

  await redis.kill()
  await limiter.consume('a')
  await limiter.consume('a')
  expect(await value('store_up')).toBe(0)
  expect(await value('store_errors_total')).toBe(2)
  expect(await value('store_duration_seconds_count')).toBe(1)
  expect(await series('refusals_total')).toEqual({ 'limiter=default outcome=unavailable': 2 })
  expect(log).toHaveBeenCalledWith(expect.any(String), expect.objectContaining({ code: 'STORE_DOWN' }))

  await redis.start()
  await until(async () => (await value('store_up')) === 1)
  await limiter.consume('a')
  expect(await value('store_duration_seconds_count')).toBe(2)
})
