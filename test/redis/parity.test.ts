import { type Config, createLimiter, type Decision, type Limiter } from '@headgate/core'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { testClock } from '../support/clock.ts'
import { type StoreUnderTest, stores } from '../support/stores.ts'

const [memory, ...others] = stores as [StoreUnderTest, ...StoreUnderTest[]]
const oneOf = fc.constantFrom
const maybe = <T>(value: fc.Arbitrary<T>) => fc.oneof({ arbitrary: fc.constant(undefined), weight: 3 }, value)

const penalty = fc.record({
  after: fc.integer({ min: 1, max: 3 }),
  within: oneOf('1s', '1min'),
  block: oneOf('700ms', '1min'),
  factor: oneOf(1, 1.5, 2),
  forgetAfter: oneOf('2s', '1day'),
  banAfter: fc.integer({ min: 2, max: 4 }),
  ban: oneOf('1hour', 'forever'),
})

/** Small sizes meet every edge. The large ones take the arithmetic past 2^53. */
const size = fc.oneof(
  { arbitrary: fc.record({ limit: fc.integer({ min: 2, max: 9 }), unit: fc.constant(1) }), weight: 4 },
  fc.record({ limit: oneOf(10_000_019, 999_999_999_999_989), unit: oneOf(3_333_331, 111_111_111_111_113) }),
)

const limit = fc
  .record({
    size,
    window: oneOf('777ms', '1s', '7s', '1min', '1day', '30day', '1month'),
    algorithm: oneOf('token-bucket', 'leaky-bucket', 'fixed-window', 'sliding-log', 'sliding-counter', 'concurrency'),
    by: oneOf('caller', 'caller', 'ip', 'org', 'all'),
    depth: maybe(fc.integer({ min: 2, max: 12 })),
    shadow: maybe(fc.constant(true)),
    reserved: maybe(oneOf(0.07, 0.3)),
    penalty: maybe(penalty),
  })
  .map(({ size: { limit, unit }, window, algorithm, depth, penalty, ...common }) => {
    if (algorithm === 'concurrency')
      return { spec: { concurrency: Math.min(limit, 4), lease: '1hour', ...common }, unit }
    const own = !common.shadow && (common.by === 'caller' || common.by === 'ip')
    const depths = { 'token-bucket': { burst: depth }, 'leaky-bucket': { queue: depth } }[algorithm as string]
    const cost = (request: { units: number }) => request.units * unit
    return { spec: { limit, window, algorithm, cost, ...common, ...depths, penalty: own ? penalty : undefined }, unit }
  })

const CALLERS = [
  { id: 'a', org: 'x', ip: '192.0.2.1' },
  { id: '}a', org: 'x', ip: '192.0.2.1' },
  { id: '{b}', org: 'y', ip: '2001:db8::1' },
]
const caller = oneOf(...CALLERS)
const index = fc.nat(5)
const units = fc.oneof({ arbitrary: fc.constant(1), weight: 4 }, fc.nat(7))
const term = oneOf('3s', '1day', 'forever')
const weighted = <T>(weight: number, arbitrary: fc.Arbitrary<T>) => ({ weight, arbitrary })

const step = fc.oneof(
  weighted(14, fc.record({ op: fc.constant('consume'), caller, units, path: oneOf('/', '/', '/critical') })),
  weighted(4, fc.record({ op: fc.constant('wait'), ms: fc.oneof(fc.nat(1500), oneOf(60_000, 43_200_000, 1.3e9)) })),
  weighted(2, fc.record({ op: oneOf('refund', 'release'), index })),
  weighted(2, fc.record({ op: fc.constant('settle'), index, name: index, units })),
  fc.record({ op: fc.constant('usage'), caller }),
  fc.record({ op: fc.constant('grant'), caller, name: index, units }),
  fc.record({ op: fc.constant('override'), caller, name: index, term, count: oneOf(null, 0, 1, 20, 'unlimited') }),
  fc.record({ op: oneOf('reset', 'reset', 'ban'), caller, name: maybe(index), term }),
)

const scenario = fc.record({
  limits: fc.array(limit, { minLength: 1, maxLength: 4 }),
  penalty: maybe(penalty),
  timeZone: oneOf('UTC', 'America/New_York', 'Asia/Kathmandu'),
  steps: fc.array(step, { minLength: 30, maxLength: 80 }),
})
type Scenario = typeof scenario extends fc.Arbitrary<infer T> ? T : never

/** Plays a scenario on one store, and returns everything that it answered. `atOnce` overlaps neighbouring requests. */
async function play(store: StoreUnderTest, { limits, penalty, timeZone, steps }: Scenario, atOnce = false) {
  const clock = testClock()
  const limiter: Limiter = createLimiter({
    store: store.create(clock),
    onStoreError: 'deny',
    limits: limits.map(({ spec }, i) => ({ ...spec, name: `limit-${i}` })),
    routes: { '/critical': { critical: true } },
    penalty,
    timeZone,
  } as Config)
  const answers: unknown[] = []
  const decisions: Decision[] = []
  for (const event of ['shadow-refused', 'near-limit', 'blocked', 'banned'] as const) {
    limiter.on(event, ({ limit }) => answers.push([event, limit]))
  }

  const perform = async (step: any) => {
    const name = step.name === undefined ? undefined : `limit-${step.name % limits.length}`
    const amount = step.units * (limits[step.name % limits.length]?.unit ?? 1)
    const earlier = decisions.at(-1 - step.index)
    if (step.op === 'wait') {
      // Real time moves no faster than a synced store syncs. Reading usage makes it do so.
      await Promise.all(CALLERS.flatMap((caller) => limits.map((_, i) => limiter.usage(caller, `limit-${i}`))))
      return clock.advance(step.ms)
    }
    if (step.op === 'refund' || step.op === 'release') return earlier?.[step.op as 'refund']()
    if (step.op === 'settle') return earlier?.settle(name as string, amount)
    if (step.op === 'usage') return limiter.usage(step.caller)
    if (step.op === 'grant') return limiter.grant(step.caller, name as string, amount)
    if (step.op === 'override') return limiter.override(step.caller, name as string, step.count, { for: step.term })
    if (step.op === 'reset') return limiter.reset(step.caller, name)
    if (step.op === 'ban') return limiter.ban(step.caller, { for: step.term })
    decisions.push(await limiter.consume(step.caller, { path: step.path, request: step }))
    return { ...decisions.at(-1) }
  }
  const pending: Promise<unknown>[] = []
  for (const [i, step] of steps.entries()) {
    pending.push(
      perform(step)
        .catch((error) => error.message)
        .then((answer) => [step, answer]),
    )
    if (atOnce && step.op === 'consume' && steps[i + 1]?.op === 'consume') continue
    answers.push(...(await Promise.all(pending.splice(0))))
  }
  await limiter.close()
  return answers
}

const RUNS = {
  seed: Number(process.env.PARITY_SEED ?? 1),
  numRuns: Number(process.env.PARITY_RUNS ?? 150),
  endOnFailure: true,
}

test('requests that share a batch get the answers that they would one by one', { timeout: 600_000 }, async () => {
  const property = fc.asyncProperty(scenario, async (scenario) => {
    // A strike is a second call, which the rest of the batch comes before.
    scenario.penalty = undefined
    for (const { spec } of scenario.limits) Reflect.deleteProperty(spec, 'penalty')
    expect(await play(others[0] as StoreUnderTest, scenario, true)).toEqual(await play(memory, scenario, true))
  })
  await fc.assert(property, RUNS)
})

describe.each(others)('$name', (store) => {
  test('answers random sequences of every operation as memory does', { timeout: 600_000 }, async () => {
    const property = fc.asyncProperty(scenario, async (scenario) => {
      // A bucket drains at the rate in force when it is next read, and a synced store reads at other times.
      for (const step of scenario.steps) if (store.name === 'synced' && step.op === 'override') step.term = 'forever'
      expect(await play(store, scenario)).toEqual(await play(memory, scenario))
    })
    await fc.assert(property, RUNS)
  })
})
