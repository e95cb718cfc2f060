import { createFetch } from '@headgate/client'
import { describe, expect, it } from 'vitest'
import { delay, elapsedMs, finish, useFakeTime } from './fake-time.ts'
import { algorithms, type Simulation, simulatedApi } from './simulated-api.ts'

useFakeTime()

const URL = 'https://api.test/'
const ALGORITHMS = Object.keys(algorithms) as Simulation['algorithm'][]

/** One first call, then `calls` at once, all of which must succeed. */
async function flood(simulation: Simulation, calls: number, { firstCall = true } = {}) {
  const { fetch, seen } = simulatedApi(simulation)
  const api = createFetch({ fetch })
  if (firstCall) await finish(api(URL))
  const startMs = elapsedMs()
  const responses = await finish(Promise.all(Array.from({ length: calls }, () => api(URL))))
  expect(responses.filter((response) => !response.ok)).toEqual([])
  return { ...seen, tookMs: Math.max(...seen.admittedAt) - startMs }
}

describe.each(ALGORITHMS)('against a server with a %s', (algorithm) => {
  const perSecond = { algorithm, limit: 20, windowMs: 1000 }
  // 201 calls at 20/s, of which 20 pass at once.
  const idealMs = 9050

  it.each([0, 500, 950, -30_250])('keeps to 20/s unrefused, with the clock %i ms off', async (skewMs) => {
    const { refused, tookMs } = await flood({ ...perSecond, skewMs }, 200)
    expect(refused).toBe(0)
    expect(tookMs).toBeLessThan(idealMs * 1.25)
  })

  it('keeps to 20/s when the reset is a delay', async () => {
    const { refused, tookMs } = await flood({ ...perSecond, reset: 'delay', skewMs: 400 }, 200)
    expect(refused).toBe(0)
    expect(tookMs).toBeLessThan(idealMs * 1.25)
  })

  it('is not misled by responses that arrive out of order', async () => {
    let leg = 0
    const { refused } = await flood({ ...perSecond, skewMs: 300, latencyMs: () => 1 + ((leg++ * 37) % 41) }, 200)
    expect(refused).toBeLessThanOrEqual(4)
  })

  it('holds calls through a one-minute window under the default maxWait', async () => {
    const { refused } = await flood({ algorithm, limit: 30, windowMs: 60_000, skewMs: 300 }, 90)
    expect(refused).toBe(0)
  })

  it('does not wait for slow answers before sending more', async () => {
    const { refused, tookMs } = await flood({ ...perSecond, handlerMs: 5000, skewMs: 300 }, 200)
    expect(refused).toBeLessThanOrEqual(4)
    expect(tookMs).toBeLessThan(idealMs * 2.5)
  })

  it('with no first call, refuses no call twice', async () => {
    const { refused } = await flood(perSecond, 100, { firstCall: false })
    expect(refused).toBe(80)
  })
})

it('follows a bucket as it refills, rather than waiting until it is full', async () => {
  const { admittedAt, refused } = await flood({ algorithm: 'token bucket', limit: 100, windowMs: 60_000 }, 110)
  expect(refused).toBe(0)
  // Eleven tokens take 6.6 s to come back; all hundred, a minute.
  expect(admittedAt.at(-1)).toBeLessThan(9000)
})

it('does not take the limit of a bucket for its burst', async () => {
  const { refused } = await flood({ algorithm: 'token bucket', limit: 100, windowMs: 60_000, burst: 5 }, 40)
  expect(refused).toBe(0)
})

it('stops guessing that a window ends early after one refusal', async () => {
  const { refused } = await flood({ algorithm: 'aligned window', limit: 10, windowMs: 3000, skewMs: 300 }, 100)
  expect(refused).toBe(1)
})

it('sends one call after a reset, in case others have spent the quota', async () => {
  const { fetch, seen } = simulatedApi({ algorithm: 'aligned window', limit: 20, windowMs: 10_000 })
  const api = createFetch({ fetch })
  await finish(api(URL))
  const ours = Promise.all(Array.from({ length: 39 }, () => api(URL)))
  const theirs = delay(9997 - elapsedMs() + 1).then(() => Promise.all(Array.from({ length: 20 }, () => fetch(URL))))
  await finish(Promise.all([ours, theirs]))
  expect(seen.refused).toBe(1)
})
