// Writes access.log again: npx tsx examples/replay/make-log.ts
// It is one made-up hour of a small shop, the same on every run, with addresses from the ranges kept for documentation.
import { writeFileSync } from 'node:fs'

const START = Date.UTC(2026, 2, 10, 14)
const HOUR_S = 3600
const lines: [second: number, text: string][] = []

let seed = 7
function below(limit: number): number {
  seed = (seed * 48_271) % 2_147_483_647
  return seed % limit
}

function log(second: number, address: string, request: string, status = 200, agent = 'Mozilla/5.0'): void {
  const time = new Date(START + second * 1000).toISOString().slice(11, 19)
  const text = `${address} - - [10/Mar/2026:${time} +0000] "${request} HTTP/1.1" ${status} ${200 + below(800)} "-" "${agent}"`
  if (second < HOUR_S) lines.push([second, text])
}

// Shoppers: a few pages each, and now and then a mistyped password.
for (let shopper = 1; shopper <= 120; shopper++) {
  const address = `198.51.100.${shopper}`
  let second = below(HOUR_S - 60)
  if (below(12) === 0) log(second, address, 'POST /login', 401)
  if (below(3) === 0) log(second + 4, address, 'POST /login')
  for (let pages = 3 + below(10); pages > 0; pages--) {
    second += 5 + below(20)
    const product = `GET /products/${1 + below(400)}`
    log(second, address, ['GET /search?q=lamp', 'GET /cart', product, product][below(4)] as string)
  }
}

// A search box that asks at every key, a scraper, a password guesser, an eager export and a health check.
for (let i = 0; i < 24; i++)
  log(500 + i, '198.51.100.200', `GET /search?q=${'adjustable+reading+lamps'.slice(0, i + 1)}`)
for (let i = 0; i < 560; i++)
  log(1320 + Math.floor(i / 1.8), '203.0.113.7', `GET /products/${i + 1}`, 200, 'curl/8.5.0')
for (let i = 0; i < 90; i++) log(2520 + i * 4, '203.0.113.66', 'POST /login', 401, 'curl/8.5.0')
for (let i = 0; i < 6; i++) log(3200 + i * 20, '198.51.100.201', 'POST /export')
for (let second = 0; second < HOUR_S; second += 60) log(second, '192.0.2.1', 'GET /health', 200, 'kube-probe/1.30')

lines.sort(([a], [b]) => a - b)
writeFileSync(new URL('access.log', import.meta.url), lines.map(([, text]) => `${text}\n`).join(''))
