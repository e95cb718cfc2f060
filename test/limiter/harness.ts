import {
  type Config,
  createLimiter,
  type Decision,
  HeadgateError,
  type Limiter,
  type LimiterEvents,
} from '@headgate/core'
import { expect, onTestFinished } from 'vitest'
import { START, testClock } from '../support/clock.ts'
import type { StoreUnderTest } from '../support/stores.ts'

export const SECOND = 1000
export const MINUTE = 60 * SECOND
export const HOUR = 60 * MINUTE
export const DAY = 24 * HOUR

/** A limiter that is closed when the test ends. */
export function open(config: Config) {
  const limiter = createLimiter(config)
  onTestFinished(() => limiter.close())
  return limiter
}

/** A limiter on a fresh store, and that store's clock. */
export function setUp(kind: StoreUnderTest, config: Config, start = START) {
  const clock = testClock(start)
  const store = kind.create(clock)
  return { limiter: open({ ...config, store }), clock, store }
}

/** Milliseconds from the start, what the decision must be, and the cost if it is not 1. */
export type Moment = [at: number, expected: Decision['outcome'] | Partial<Decision>, cost?: number]

export async function runTimeline(kind: StoreUnderTest, config: Config, moments: Moment[], start = START) {
  const { limiter, clock } = setUp(kind, config, start)
  for (const [i, [at, expected, cost]] of moments.entries()) {
    clock.set(start + at)
    const decision = await limiter.consume('ann', { cost })
    expect(decision, `request ${i + 1}, at ${at} ms`).toMatchObject(
      typeof expected === 'string' ? { outcome: expected } : expected,
    )
  }
}

/** Sends requests one after another, and returns how many were admitted. */
export async function admitted(limiter: Limiter, times: number, ...request: Parameters<Limiter['consume']>) {
  let count = 0
  for (let i = 0; i < times; i++) if ((await limiter.consume(...request)).allowed) count++
  return count
}

/** What the caller has left, by the name of the limit. */
export async function remaining(limiter: Limiter, caller: Parameters<Limiter['usage']>[0]) {
  return Object.fromEntries((await limiter.usage(caller)).map((status) => [status.name, status.remaining]))
}

/** A list that fills with the limiter's events of one name. */
export function heard<Name extends keyof LimiterEvents>(limiter: Limiter, name: Name) {
  const events: LimiterEvents[Name][] = []
  limiter.on(name, (event) => events.push(event))
  return events
}

/** The error that a config is refused with. */
export function refusalOf(config: unknown) {
  try {
    createLimiter(config as Config)
  } catch (error) {
    if (error instanceof HeadgateError && error.code === 'INVALID_CONFIG') return error
    throw error
  }
  throw new Error('The config was accepted')
}
