// Measures `headgate replay` on made-up logs, after a build: npx tsx packages/cli/scripts/replay-speed.ts [LINES]
import { execFileSync } from 'node:child_process'
import { closeSync, mkdtempSync, openSync, rmSync, writeFileSync, writeSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

const LINES = Number(process.argv[2] ?? 1_000_000)
const CALLERS = 10_000
const PER_SECOND = 200
const RUNS = 3
const AGENT = 'Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0 Safari/537.36'
const REPORT_MEMORY = 'data:text/javascript,process.on("exit",()=>console.log(process.resourceUsage().maxRSS))'
const fromRoot = (path: string): string => fileURLToPath(new URL(`../../../${path}`, import.meta.url))

const patterns: Record<string, (i: number) => number> = {
  // 100 callers at a time, each staying for 20 requests.
  visits: (i) => (Math.floor(i / 2000) * 100 + (i % 100)) % CALLERS,
  // The hardest on caches and on the store: no caller comes again until all the others have.
  scattered: (i) => (i * 7919) % CALLERS,
}
type Pattern = (typeof patterns)[string]

function request(i: number, callerAt: Pattern) {
  const caller = callerAt(i)
  return {
    time: Date.UTC(2030, 0, 14) + Math.floor((i * 1000) / PER_SECOND),
    ip: `10.0.${caller >> 8}.${caller & 255}`,
    url: [`/products/${i % 5000}`, '/search?q=lamp', '/cart'][i % 3],
  }
}

const formats: Record<string, (i: number, pattern: Pattern) => string> = {
  combined(i, pattern) {
    const { time, ip, url } = request(i, pattern)
    const [, day, month, year, clock] = new Date(time).toUTCString().split(' ')
    return `${ip} - - [${day}/${month}/${year}:${clock} +0000] "GET ${url} HTTP/1.1" 200 512 "-" "${AGENT}"`
  },
  fastify(i, pattern) {
    const { time, ip, url } = request(i >> 1, pattern)
    const base = { level: 30, time, pid: 1, hostname: 'web', reqId: `req-${(i >> 1).toString(36)}` }
    const req = { method: 'GET', url, host: 'example.com', remoteAddress: ip, remotePort: 50_000 }
    const end = { res: { statusCode: 200 }, responseTime: 1.25, msg: 'request completed' }
    return JSON.stringify(i % 2 === 0 ? { ...base, req, msg: 'incoming request' } : { ...base, ...end })
  },
}

function writeLog(path: string, lineAt: (i: number) => string): void {
  const file = openSync(path, 'w')
  for (let i = 0; i < LINES; i += 1000) {
    writeSync(file, Array.from({ length: Math.min(1000, LINES - i) }, (_, j) => `${lineAt(i + j)}\n`).join(''))
  }
  closeSync(file)
}

/** The median of the runs, from the start of the process to its end. */
function measure(config: string, log: string): string {
  const command = ['--import', REPORT_MEMORY, fromRoot('dist/headgate.mjs'), 'replay', config, log]
  const runs = Array.from({ length: RUNS }, () => {
    const startedAt = performance.now()
    const output = execFileSync(process.execPath, command, { encoding: 'utf8' })
    return { ms: performance.now() - startedAt, kilobytes: Number(output.trim().split('\n').at(-1)) }
  })
  const { ms, kilobytes } = runs.sort((a, b) => a.ms - b.ms)[RUNS >> 1]
  return `${Math.round(LINES / ms)},000 lines/s, ${Math.round(kilobytes / 1024)} MB`
}

const folder = mkdtempSync(join(tmpdir(), 'headgate-'))
try {
  const [log, oneLimit] = [join(folder, 'log'), join(folder, 'one.yaml')]
  writeFileSync(oneLimit, '60/min')
  for (const [format, lineAt] of Object.entries(formats)) {
    for (const [traffic, pattern] of Object.entries(patterns)) {
      writeLog(log, (i) => lineAt(i, pattern))
      console.log(`${format}, ${traffic}, one limit: ${measure(oneLimit, log)}`)
      console.log(`${format}, ${traffic}, the sample: ${measure(fromRoot('examples/replay/limits.yaml'), log)}`)
    }
  }
} finally {
  rmSync(folder, { recursive: true })
}
