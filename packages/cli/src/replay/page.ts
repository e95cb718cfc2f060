import { cellText, counted, figure, isNumeric, share, spanAsUnit } from '../format.ts'
import { shareBar, spreadBar, timelineChart } from './charts.ts'
import { html, Markup } from './markup.ts'
import type { Report } from './report.ts'
import {
  callersSection,
  limitsSection,
  peaksSection,
  period,
  type Section,
  trafficRows,
  unreadableSection,
} from './sections.ts'

const STYLE = new Markup(`
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1b2430; --soft: #5b6675; --rule: #e2e6ec;
  --admitted: #7fa6d6; --refused: #d6452f; --shadow: #d9a13b; --median: #24568f; --max: #d3e0f1 }
@media (prefers-color-scheme: dark) { :root { --page: #12161c; --card: #1b212a; --ink: #e7ebf0; --soft: #9aa6b5;
  --rule: #2d3642; --admitted: #4f7db5; --refused: #ff7a63; --median: #a9cbf5; --max: #2c3f58 } }
body { margin: 0 auto; padding: 24px; max-width: 1100px; background: var(--page); color: var(--ink);
  font: 14px/1.45 system-ui, sans-serif }
h1 { margin: 0; font-size: 22px } h2 { margin: 0 0 8px; font-size: 15px }
p { margin: 6px 0 0; color: var(--soft); overflow-wrap: anywhere }
section, dl div { margin-top: 14px; padding: 14px 18px; background: var(--card); border: 1px solid var(--rule);
  border-radius: 8px; overflow-x: auto }
dl { display: grid; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); gap: 0 14px; margin: 0 }
dt, small { color: var(--soft); font-size: 14px; font-weight: 400 } dd { margin: 0; font-size: 26px; font-weight: 600 }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 4px 20px 4px 0; text-align: left; white-space: nowrap; border-top: 1px solid var(--rule) }
th { border: 0; color: var(--soft); font-weight: 500 } .number { text-align: right } td.bar { width: 24%; padding-right: 0 }
svg { display: block; width: 100% } svg.row { height: 10px; min-width: 80px }
svg text { fill: var(--soft); font-size: 12px } svg line { stroke: var(--rule) }
rect { fill: currentColor } .admitted, .p99 { color: var(--admitted) } .refused { color: var(--refused) }
.shadow { color: var(--shadow) } .median { color: var(--median) } .max { color: var(--max) }
h2 small { float: right; font-size: 13px }
i { display: inline-block; width: 10px; height: 10px; margin: 0 5px 0 14px; border-radius: 2px; background: currentColor }
`)

function legend(keys: Record<string, string>, remark = ''): Markup {
  return html`<small>${Object.entries(keys).map(([kind, label]) => html`<i class="${kind}"></i>${label}`)}${remark}</small>`
}

function card(section: Section, bars: readonly Markup[] = [], key?: Markup): Markup | false {
  const kind = (column: number): string => (isNumeric(section, column) ? 'number' : 'text')
  const head = section.head.map((name, i) => html`<th class="${kind(i)}">${name}</th>`)
  const rows = section.rows.map((cells, row) => {
    const texts = cells.map((cell, i) => html`<td class="${kind(i)}">${cellText(cell)}</td>`)
    return html`<tr>${texts}${bars[row] && html`<td class="bar">${bars[row]}</td>`}</tr>\n`
  })
  return (
    rows.length > 0 &&
    html`<section><h2>${section.title}${key}</h2>
<table><thead><tr>${head}</tr></thead><tbody>${rows}</tbody></table>
${section.footnote && html`<p>${section.footnote}</p>`}</section>`
  )
}

function figures({ requests, refused, callers, refusedCallers }: Report): Markup {
  const item = (term: string, count: number, whole?: number): Markup =>
    html`<div><dt>${term}</dt><dd>${figure(count)} ${whole && html`<small>${share(count, whole)}</small>`}</dd></div>`
  return html`<dl>${item('Requests', requests)}${item('Would be refused', refused, requests)}
${item('Callers', callers)}${item('Callers refused', refusedCallers, callers)}</dl>`
}

/** The report as one page that loads nothing and runs nothing. */
export function reportPage(report: Report, top: number): string {
  const { limits, topCallers, notes, logs } = report
  const traffic = trafficRows(report, top)
  const mostByLimit = Math.max(...limits.map(({ refused }) => refused))
  const highestPeak = Math.max(...traffic.map(({ peak }) => peak.max))
  const limitBars = limits.map(({ refused, shadow }) => shareBar(refused, mostByLimit, shadow ? 'shadow' : 'refused'))
  const callerBars = topCallers.map(({ refused }) => shareBar(refused, topCallers[0]?.refused ?? 1, 'refused'))
  const peakBars = traffic.map(({ peak }) => spreadBar(peak, highestPeak))

  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Headgate replay: ${report.config}</title>
<style>${STYLE}</style>
</head>
<body>
<h1>What ${report.config} would have refused</h1>
<p>${logs.length > 3 ? counted(logs.length, 'log') : logs.join(', ')}, ${period(report)}</p>
${figures(report)}
<section><h2>Requests per ${spanAsUnit(report.timeline.stepMs)}${legend({ admitted: 'Admitted', refused: 'Refused' })}</h2>
${timelineChart(report)}</section>
${card(limitsSection(report), limitBars)}
${card(callersSection(report), callerBars)}
${card(peaksSection(report, top), peakBars, legend({ median: 'Median', p99: '99th percentile', max: 'Maximum' }, ' (log scale)'))}
${card(unreadableSection(report))}
${notes.length > 0 && html`<section><h2>Notes</h2>${notes.map((note) => html`<p>${note}</p>`)}</section>`}
</body>
</html>
`.source
}
