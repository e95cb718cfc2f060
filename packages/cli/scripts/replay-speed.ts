// Measures `headgate replay` on made-up logs, after a build: npx tsx packages/cli/scripts/replay-speed.ts [LINES]
import { execFileSync } from 'node:child_process'
import { closeSync, mkdtempSync, openSync, rmSync, writeSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

const LINES = Number(process.argv[2] ?? 2_000_000)
const CALLERS = 10_000
const PER_SECOND = 200
const RUNS = 3
const AGENT = 'Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0 Safari/537.36'
const REPORT_MEMORY = 'data:text/javascript,process.on("exit",()=>console.log(process.resourceUsage().maxRSS))'
const fromRoot = (path: string): string => fileURLToPath(new URL(`../../../${path}`, import.meta.url))

function request(i: number) {
  const caller = (i * 7919) % CALLERS
  return {
    time: Date.UTC(2030, 0, 14) + Math.floor((i * 1000) / PER_SECOND),
    ip: `10.0.${caller >> 8}.${caller & 255}`,
    url: [`/products/${i % 5000}`, '/search?q=lamp', '/cart'][i % 3],
  }
}

const formats: Record<string, (i: number) => string> = {
  combined(i) {
    const { time, ip, url } = request(i)
    const [, day, month, year, clock] = new Date(time).toUTCString().split(' ')
    return `${ip} - - [${day}/${month}/${year}:${clock} +0000] "GET ${url} HTTP/1.1" 200 512 "-" "${AGENT}"`
  },
  fastify(i) {
    const { time, ip, url } = request(i >> 1)
    const base = { level: 30, time, pid: 1, hostname: 'web', reqId: `req-${(i >> 1).toString(36)}` }
    const req = { method: 'GET', url, host: 'example.com', remoteAddress: ip, remotePort: 50_000 }
    const end = { res: { statusCode: 200 }, responseTime: 1.25, msg: 'request completed' }
    return JSON.stringify(i % 2 === 0 ? { ...base, req, msg: 'incoming request' } : { ...base, ...end })
  },
}

const folder = mkdtempSync(join(tmpdir(), 'headgate-'))
try {
  for (const [name, lineAt] of Object.entries(formats)) {
    const log = join(folder, 'log')
    const file = openSync(log, 'w')
    for (let i = 0; i < LINES; i += 1000) {
      writeSync(file, Array.from({ length: Math.min(1000, LINES - i) }, (_, j) => `${lineAt(i + j)}\n`).join(''))
    }
    closeSync(file)

    const command = [fromRoot('dist/headgate.mjs'), 'replay', fromRoot('examples/replay/limits.yaml'), log]
    for (let run = 0; run < RUNS; run++) {
      const startedAt = performance.now()
      const output = execFileSync(process.execPath, ['--import', REPORT_MEMORY, ...command], { encoding: 'utf8' })
      const perSecond = Math.round((1000 * LINES) / (performance.now() - startedAt))
      const megabytes = Math.round(Number(output.trim().split('\n').at(-1)) / 1024)
      console.log(`${name}: ${perSecond.toLocaleString('en-US')} lines/s, ${megabytes} MB at most`)
    }
  }
} finally {
  rmSync(folder, { recursive: true })
}
