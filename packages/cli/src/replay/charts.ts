import { counted, figure, moment } from '../format.ts'
import { html, type Markup } from './markup.ts'
import type { PeakSpread } from './peaks.ts'
import type { Report } from './report.ts'

const PLOT = { left: 56, top: 10, width: 1000, height: 190 }
const TIME_LABELS = 6

const round = (value: number): number => Math.round(value * 100) / 100

/** The smallest of 1, 2 or 5 times a power of ten that is at least `value`. */
function roundStep(value: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, value)))
  return ([1, 2, 5].find((times) => times * power >= value) ?? 10) * power
}

/** Requests over time as stacked bars, with the refused on top. */
export function timelineChart({ timeline: { stepMs, slices }, from, to }: Report): Markup {
  const start = Date.parse(slices[0]?.start ?? from)
  const count = Math.floor((Date.parse(to) - start) / stepMs) + 1
  const busiest = Math.max(...slices.map(({ requests }) => requests))
  const gridStep = roundStep(busiest / 4)
  const gridLines = Math.ceil(busiest / gridStep)
  const slot = PLOT.width / count
  const x = (index: number): number => round(PLOT.left + index * slot)
  const y = (requests: number): number => round(PLOT.top + PLOT.height * (1 - requests / (gridLines * gridStep)))
  const bar = (kind: string, index: number, low: number, high: number): Markup | false =>
    high > low &&
    html`<rect class="${kind}" x="${x(index)}" y="${y(high)}" width="${round(slot * 0.85)}" height="${round(Math.max(1, y(low) - y(high)))}"/>`

  const grid = Array.from({ length: gridLines + 1 }, (_, i) => i * gridStep).map(
    (level) => html`<line x1="${x(0)}" x2="${x(count)}" y1="${y(level)}" y2="${y(level)}"/>
      <text x="${x(0) - 8}" y="${y(level) + 4}" text-anchor="end">${figure(level)}</text>`,
  )
  const bars = slices.map((slice) => {
    const { requests, refused } = slice
    const index = (Date.parse(slice.start) - start) / stepMs
    return html`<g><title>${moment(slice.start)}: ${counted(requests, 'request')}, ${figure(refused)} refused</title>
      ${bar('admitted', index, 0, requests - refused)}${bar('refused', index, requests - refused, requests)}</g>`
  })
  const labelEvery = roundStep(count / TIME_LABELS)
  const isOneDay = from.slice(0, 10) === to.slice(0, 10)
  const labels = Array.from({ length: Math.ceil((count * 0.95) / labelEvery) }, (_, i) => i * labelEvery).map(
    (index) => {
      const time = moment(new Date(start + index * stepMs).toISOString())
      const label = time.slice(isOneDay ? 11 : 0, stepMs < 60_000 ? 19 : stepMs < 86_400_000 ? 16 : 10)
      return html`<text x="${x(index)}" y="${y(0) + 18}">${label}</text>`
    },
  )
  return html`<svg viewBox="0 0 ${x(count)} ${y(0) + 24}" role="img" aria-label="Requests over time">${grid}${bars}${labels}</svg>`
}

/** A bar of `value` out of `most`, for a table's row. */
export function shareBar(value: number, most: number, kind: string): Markup {
  return html`<svg class="row" aria-hidden="true"><rect class="${kind}" width="${round(Math.max(1, (100 * value) / most))}%" height="100%" rx="2"/></svg>`
}

/** The median, the 99th percentile and the maximum over one another, on a logarithmic scale up to `most`. */
export function spreadBar({ median, p99, max }: PeakSpread, most: number): Markup {
  const bars = Object.entries({ max, p99, median }).map(
    ([kind, value]) =>
      html`<rect class="${kind}" width="${round((100 * Math.log1p(value)) / Math.log1p(most || 1))}%" height="100%" rx="2"/>`,
  )
  return html`<svg class="row" aria-hidden="true">${bars}</svg>`
}
