// Draws docs/images/algorithms.svg by running the five algorithms on the same traffic: npx tsx scripts/draw-algorithms.ts
import { mkdirSync, writeFileSync } from 'node:fs'
import { type Algorithm, createLimiter, memoryStore } from '../packages/core/src/index.ts'

const RATE = '5/s'
const SPAN_MS = 4000
/** Twenty requests a second for two seconds, starting late in a window. */
const ARRIVALS = Array.from({ length: 40 }, (_, i) => 725 + i * 50)

const LANES: [Algorithm, string][] = [
  ['token-bucket', 'a burst, then a steady rate'],
  ['leaky-bucket', 'queue of 5, evenly spaced'],
  ['fixed-window', 'starts afresh each second'],
  ['sliding-log', 'never over 5 in any second'],
  ['sliding-counter', 'an estimate of the log'],
]

const [WIDTH, LEFT, RIGHT, TOP, LANE_HEIGHT] = [920, 210, 790, 78, 58]
const BOTTOM = TOP + LANES.length * LANE_HEIGHT
const xOf = (ms: number): number => Math.round((LEFT + (ms / SPAN_MS) * (RIGHT - LEFT)) * 10) / 10

interface Fate {
  readonly at: number
  /** When it reaches the handler. Unset for a refusal. */
  readonly servedAt: number | undefined
}

async function run(algorithm: Algorithm): Promise<Fate[]> {
  let now = 0
  const limits = { rate: RATE, algorithm, queue: algorithm === 'leaky-bucket' ? 5 : undefined }
  const limiter = createLimiter({ limits, store: memoryStore({ clock: () => now }) })
  const fates: Fate[] = []
  for (now of ARRIVALS) {
    const { allowed, delayMs } = await limiter.consume('caller')
    fates.push({ at: now, servedAt: allowed ? now + delayMs : undefined })
  }
  await limiter.close()
  return fates
}

const label = (x: number, y: number, text: string, style = ''): string =>
  `<text x="${x}" y="${y}" class="${style}">${text}</text>`
const line = (x1: number, y1: number, x2: number, y2: number, style: string): string =>
  `<line x1="${x1}" y1="${y1}" x2="${x2}" y2="${y2}" class="${style}"/>`
const tick = (x: number, y: number, style: string): string => line(x, y - 4, x, y + 4, style)
const dot = (x: number, y: number): string => `<circle cx="${x}" cy="${y}" r="3.4"/>`

function drawLane([algorithm, summary]: [Algorithm, string], fates: Fate[], top: number): string[] {
  const [arriving, served] = [top + 15, top + 43]
  const times = fates.flatMap(({ servedAt }) => servedAt ?? [])
  const busiest = Math.max(...times.map((from) => times.filter((at) => at >= from && at < from + 1000).length))
  return [
    line(20, top, WIDTH - 20, top, 'grid'),
    label(20, top + 26, algorithm, 'name'),
    label(20, top + 44, summary, 'note'),
    label(WIDTH - 20, top + 34, String(busiest), 'name end'),
    ...fates.flatMap(({ at, servedAt }) =>
      servedAt === undefined
        ? tick(xOf(at), arriving, 'refused')
        : [
            tick(xOf(at), arriving, 'admitted'),
            line(xOf(at), arriving + 4, xOf(servedAt), served, 'path'),
            dot(xOf(servedAt), served),
          ],
    ),
  ]
}

const lanes = await Promise.all(LANES.map(async (lane, i) => drawLane(lane, await run(lane[0]), TOP + i * LANE_HEIGHT)))
const seconds = Array.from({ length: SPAN_MS / 1000 + 1 }, (_, second) => [
  line(xOf(second * 1000), TOP, xOf(second * 1000), BOTTOM + 4, 'grid'),
  label(xOf(second * 1000), BOTTOM + 20, `${second} s`, 'note middle'),
])
const title = `The five algorithms at ${RATE}, sent 20 requests a second for two seconds`

const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${BOTTOM + 36}" role="img">
<title>${title}</title>
<style>
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 16px } .title, .name { font-weight: 600 } .note { font-size: 12px; fill: #59636e }
.middle { text-anchor: middle } .end { text-anchor: end }
.grid { stroke: #d8dee4 } .path { stroke: #9cc3f0 } circle { fill: #0b62c4 }
.admitted { stroke: #0b62c4; stroke-width: 2 } .refused { stroke: #e8912d; stroke-width: 2 }
</style>
<rect width="100%" height="100%" rx="8" fill="#fff"/>
${[
  label(20, 32, title, 'title'),
  [tick(LEFT + 2, 60, 'admitted'), label(LEFT + 12, 64, 'admitted', 'note')],
  [tick(LEFT + 102, 60, 'refused'), label(LEFT + 112, 64, 'refused', 'note')],
  [dot(LEFT + 196, 60), label(LEFT + 207, 64, 'reaches the handler', 'note')],
  label(WIDTH - 20, 64, 'most in one second', 'note end'),
  ...seconds,
  ...lanes,
  line(20, BOTTOM, WIDTH - 20, BOTTOM, 'grid'),
]
  .flat()
  .join('\n')}
</svg>
`
const folder = new URL('../docs/images/', import.meta.url)
mkdirSync(folder, { recursive: true })
writeFileSync(new URL('algorithms.svg', folder), svg)
