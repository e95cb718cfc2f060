// After one first call, 200 concurrent calls to a 20/s server: how many are refused, and how long do they take?
// Usage: node bench/client.mjs [runs]
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { cpus } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import express from 'express'
import { rateLimit as expressRateLimit } from 'express-rate-limit'
import { createFetch } from 'headgate/client'
import { rateLimit } from 'headgate/express'

const CALLS = 200
const PER_SECOND = 20
const RATE = `${PER_SECOND}/s`
/** The first 20 of all the calls pass at once, and the rest at the rate. */
const IDEAL_MS = ((CALLS + 1 - PER_SECOND) / PER_SECOND) * 1000
const RETRIES = 20
const GOAL = { refusals: 0.02 * CALLS, timesIdeal: 1.25 }

const SERVERS = {
  'Headgate, token bucket': () => rateLimit(RATE),
  'Headgate, fixed window': () => rateLimit({ rate: RATE, algorithm: 'fixed-window' }),
  'express-rate-limit': () => expressRateLimit({ limit: PER_SECOND, windowMs: 1000 }),
  'Headgate, sliding log': () => rateLimit({ rate: RATE, algorithm: 'sliding-log' }),
  'Headgate, sliding counter': () => rateLimit({ rate: RATE, algorithm: 'sliding-counter' }),
}

const CLIENTS = {
  createFetch: (fetch) => createFetch({ fetch }),
  'retry loop': (fetch) => async (url) => {
    for (let attempt = 0; ; attempt++) {
      const response = await fetch(url)
      if (response.status !== 429 || attempt === RETRIES) return response
      await response.body.cancel()
      await sleep(Number(response.headers.get('retry-after')) * 1000)
    }
  },
}

function serve(name) {
  const server = express()
    .use(SERVERS[name](), (_, response) => response.send('ok'))
    .listen(0, '127.0.0.1', () => process.send(server.address().port))
  process.on('disconnect', () => process.exit())
}

async function measure(serverName, clientName, phaseMs) {
  const server = fork(import.meta.filename, ['--serve', serverName])
  try {
    const [port] = await once(server, 'message', { signal: AbortSignal.timeout(30_000) })
    let refused = 0
    const api = CLIENTS[clientName](async (url) => {
      const response = await fetch(url)
      if (response.status === 429) refused++
      return response
    })
    const call = async () => (await (await api(`http://127.0.0.1:${port}/`)).text()) === 'ok'

    // Headers count whole seconds, so it matters where in a second the run starts.
    await sleep(1000 - (Date.now() % 1000) + phaseMs)
    await call()
    const startedAt = performance.now()
    const results = await Promise.all(Array.from({ length: CALLS }, call))
    return { tookMs: performance.now() - startedAt, refused, failed: results.filter((ok) => !ok).length }
  } finally {
    server.kill()
  }
}

async function report(runs) {
  console.log(`Node ${process.versions.node}, ${cpus().length} × ${cpus()[0].model}`)
  console.log(`${CALLS} calls at ${RATE}; ideal ${IDEAL_MS / 1000} s; ${runs} runs, median (least to most)`)
  console.log(
    `Goal, in every run: none failed, at most ${GOAL.refusals} refusals, at most ${GOAL.timesIdeal} × ideal\n`,
  )
  console.log('| Server | Client | Failed | Refusals | Seconds | × ideal | Goal |\n|---|---|---|---|---|---|---|')
  for (const serverName of Object.keys(SERVERS)) {
    for (const clientName of Object.keys(CLIENTS)) {
      const results = []
      for (let run = 0; run < runs; run++) {
        results.push(await measure(serverName, clientName, ((run + 0.5) / runs) * 1000))
      }
      const cells = [
        results.reduce((sum, { failed }) => sum + failed, 0),
        spread(results, ({ refused }) => refused, 0),
        spread(results, ({ tookMs }) => tookMs / 1000, 1),
        spread(results, ({ tookMs }) => tookMs / IDEAL_MS, 2),
        results.every(meetsGoal) ? 'met' : 'missed',
      ]
      console.log(`| ${[serverName, clientName, ...cells].join(' | ')} |`)
    }
  }
}

function meetsGoal({ failed, refused, tookMs }) {
  return failed === 0 && refused <= GOAL.refusals && tookMs <= GOAL.timesIdeal * IDEAL_MS
}

function spread(results, pick, digits) {
  const sorted = results.map(pick).sort((a, b) => a - b)
  const [least, median, most] = [0, sorted.length >> 1, -1].map((index) => sorted.at(index).toFixed(digits))
  return least === most ? median : `${median} (${least} to ${most})`
}

const [argument = '3', serverName] = process.argv.slice(2)
if (argument === '--serve') serve(serverName)
else if (/^[1-9]\d*$/.test(argument)) await report(Number(argument))
else {
  console.error(`"${argument}" is not a number of runs. Usage: node bench/client.mjs [runs]`)
  process.exitCode = 2
}
