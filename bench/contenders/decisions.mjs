import assert from 'node:assert'
import { Redis } from 'ioredis'
import { quantile } from '../lib/report.mjs'
import { callerNumber, createContender } from './limiters.mjs'

/** A look at the clock costs as much as a decision in memory, so it is taken only once in this many. */
const SAMPLE_EVERY = 31
const WARM_UP_DECISIONS = 25_000

async function redisCpuSeconds(admin) {
  const info = await admin?.info('cpu')
  return info ? Number(/used_cpu_sys:(.*)/.exec(info)[1]) + Number(/used_cpu_user:(.*)/.exec(info)[1]) : 0
}

/** Decisions in a closed loop, going round the callers. */
export async function setUp(name, options) {
  const { callers: callerCount = 10_000, inFlight = 1, roundMs = 400, url, limits } = options
  const { hit, remaining } = await createContender(name, { prefix: `p${process.pid}`, ...options })
  const callers = Array.from({ length: callerCount }, (_, n) => callerNumber(n))
  const admin = url && new Redis(url)
  let [turn, refused] = [0, 0]

  async function run(ms) {
    const latencies = []
    const [first, redisBefore, cpuBefore, startedAt] = [
      turn,
      await redisCpuSeconds(admin),
      process.cpuUsage(),
      performance.now(),
    ]
    const loop = async () => {
      for (let now = startedAt; now < startedAt + ms; ) {
        for (let i = 1; i < SAMPLE_EVERY; i++) if (remaining(await hit(callers[turn++ % callerCount])) < 0) refused++
        const sentAt = performance.now()
        await hit(callers[turn++ % callerCount])
        now = performance.now()
        latencies.push(now - sentAt)
      }
    }
    await Promise.all(Array.from({ length: inFlight }, loop))
    const [count, tookMs, { user, system }] = [turn - first, performance.now() - startedAt, process.cpuUsage(cpuBefore)]
    return {
      perSecond: (count / tookMs) * 1000,
      nodeUs: (user + system) / count,
      redisUs: (((await redisCpuSeconds(admin)) - redisBefore) * 1e6) / count,
      p99Ms: quantile(latencies, 0.99),
    }
  }

  return {
    async warmUp() {
      // Until every caller has been seen, and the compiler has had enough calls to work with.
      do await run(2 * roundMs)
      while (turn < WARM_UP_DECISIONS)
    },
    round: () => run(roundMs),
    async verify() {
      if (options.flood) return assert(refused > turn / 2, 'the flood was not refused')
      assert.equal(refused, 0, 'it refused some')
      const left = (await Promise.all(Array.from({ length: 200 }, () => hit('probe')))).map(remaining)
      assert(Math.min(...left) <= (limits[0].burst ?? limits[0].count) - 100, 'it did not count')
    },
  }
}
