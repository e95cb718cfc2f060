import { expect, it, vi } from 'vitest'
import { delay, elapsedMs, finish, useFakeTime } from '../../../test/client/fake-time.ts'
import { throttle } from './index.ts'

useFakeTime()

const callTimes = <Result>(count: number, fn: () => Promise<Result>) => Promise.all(Array.from({ length: count }, fn))

it('starts calls evenly and in order, without waiting for them to finish', async () => {
  const send = throttle(async (name: string) => {
    const startedMs = elapsedMs()
    await delay(5000)
    return `${name} at ${startedMs}`
  }, '5/s')
  expect(await finish(Promise.all(['a', 'b', 'c'].map((name) => send(name))))).toEqual([
    'a at 0',
    'b at 200',
    'c at 400',
  ])
})

it('saves up no burst while idle', async () => {
  const now = throttle(elapsedMs, '5/s')
  await now()
  await vi.advanceTimersByTimeAsync(10_000)
  expect(await finish(callTimes(2, now))).toEqual([10_000, 10_200])
})

it.each([
  ['3/s', 301, 100_000],
  ['5000/s', 501, 100],
  ['unlimited', 100, 0],
])('does not drift at %s', async (rate, count, lastMs) => {
  const times = await finish(callTimes(count, throttle(elapsedMs, rate)))
  expect(Math.abs(Math.max(...times) - lastMs)).toBeLessThanOrEqual(1)
})

it('keeps `this`, and passes on an error without stopping', async () => {
  const account = {
    balance: 5,
    withdraw: throttle(function (this: { balance: number }, amount: number) {
      if (amount > this.balance) throw new Error('overdrawn')
      return this.balance - amount
    }, '1/s'),
  }
  const results = await finish(Promise.allSettled([account.withdraw(9), account.withdraw(2)]))
  expect(results).toMatchObject([{ reason: { message: 'overdrawn' } }, { value: 3 }])
})

it('lets a call queue another', async () => {
  const countDown: (left: number) => Promise<number> = throttle(
    (left: number) => (left ? countDown(left - 1) : elapsedMs()),
    '1/s',
  )
  expect(await finish(countDown(3))).toBe(3000)
})

it('rejects waiting and later calls on abort', async () => {
  const controller = new AbortController()
  const now = throttle(elapsedMs, '1/min', { signal: controller.signal })
  const calls = [now(), now()]
  controller.abort('stop')
  expect(await Promise.allSettled([...calls, now()])).toMatchObject([
    { value: 0 },
    { reason: 'stop' },
    { reason: 'stop' },
  ])
  expect(vi.getTimerCount()).toBe(0)
})

it('bounds its queue', async () => {
  const now = throttle(elapsedMs, '1/s', { maxQueue: 1 })
  const results = await finish(Promise.allSettled([now(), now(), now()]))
  expect(results).toMatchObject([{ value: 0 }, { value: 1000 }, { reason: { code: 'QUEUE_FULL' } }])
})

it('keeps the order when a limiter answers at uneven speed', async () => {
  const waits = [300, 10, 100]
  const now = throttle(elapsedMs, { acquire: () => delay(waits.shift() ?? 0).then(() => ({ allowed: true })) })
  expect(await finish(callTimes(3, now))).toEqual([300, 310, 410])
})

it('names a bad argument', () => {
  expect(() => throttle('5/s' as never, elapsedMs as never)).toThrow('fn: "5/s" is not a function')
  expect(() => throttle(elapsedMs, 200 as never)).toThrow('rate: 200 is not a rate')
  expect(() => throttle(elapsedMs, '5/s', { signal: new AbortController() as never })).toThrow('not an AbortSignal')
})
