import type { Algorithm } from '@headgate/core'

export interface Terms {
  algorithm: Algorithm
  limit: number
  window: number
  burst?: number
  queue?: number
}

interface Spend {
  at: bigint
  cost: bigint
}

const total = (spends: Spend[]) => spends.reduce((sum, { cost }) => sum + cost, 0n)
const max = (...values: bigint[]) => values.sort((a, b) => Number(b - a))[0]

/** The first delay at which `holds`, which stays true from then on. */
function firstDelay(holds: (delay: bigint) => boolean) {
  if (holds(0n)) return 0
  let [low, high] = [0n, 1n << 46n]
  while (high - low > 1n) {
    const middle = (low + high) / 2n
    if (holds(middle)) high = middle
    else low = middle
  }
  return Number(high)
}

/**
 * The algorithms as their definitions read, sharing nothing with the meters: the whole history is kept,
 * usage is worked out from it afresh in BigInt, and every wait is found by search.
 */
export function naiveModel({ algorithm, limit, window, burst, queue }: Terms) {
  const history: Spend[] = []
  const [count, period] = [BigInt(limit), BigInt(window)]
  const size = BigInt(queue === undefined ? (burst ?? limit) : queue + 1)
  const inWindow = (index: bigint) => total(history.filter(({ at }) => at / period === index))

  /** In units of 1/period, so that nothing is rounded. */
  function used(now: bigint) {
    if (algorithm === 'fixed-window') return inWindow(now / period) * period
    if (algorithm === 'sliding-log') return total(history.filter(({ at }) => at > now - period)) * period
    if (algorithm === 'sliding-counter') {
      return inWindow(now / period) * period + inWindow(now / period - 1n) * (period - (now % period))
    }
    // A bucket holds the most by which spending since any moment has outrun the drain.
    let since = 0n
    const excesses = history.toReversed().map(({ at, cost }) => {
      since += cost
      return since * period - (now - at) * count
    })
    return max(0n, ...excesses)
  }

  return function consume(atMs: number, amount: number) {
    const [now, cost] = [BigInt(atMs), BigInt(amount)]
    const fits = (delay: bigint) => used(now + delay) <= max(0n, size - cost) * period
    const untilEmpty = () => firstDelay((delay) => used(now + delay) === 0n)
    const oversized = amount > Math.max(limit, burst ?? 0)
    const retryAfterMs = oversized ? Infinity : amount === 0 ? 0 : firstDelay(fits)
    const spends = retryAfterMs === 0 && amount > 0
    const delayMs = spends && algorithm === 'leaky-bucket' ? untilEmpty() : 0
    if (spends) history.push({ at: now, cost })
    const remaining = Number(max(0n, size * period - used(now)) / period)
    return { allowed: retryAfterMs === 0, retryAfterMs, delayMs, limits: [{ limit, remaining, resetMs: untilEmpty() }] }
  }
}
