import { compare } from '../lib/arena.mjs'
import { ONE_LIMIT, PEER_NAMES } from '../lib/field.mjs'
import { column, median, ratio, table, whole } from '../lib/report.mjs'

export async function run() {
  const options = { limits: ONE_LIMIT, roundMs: 200 }
  const entrants = [
    ...['Headgate', ...PEER_NAMES, 'floor'].map((name) => [name, name, options]),
    ...[10, 1000].map((routes) => [`Headgate, ${routes} route rules`, 'Headgate', { ...options, routes }]),
  ]
  const samples = await compare('decisions', entrants, { rounds: 5, heats: 2 })
  const speeds = (label) => column(samples[label], 'perSecond')

  const rows = entrants.map(([label]) => [label, whole(median(speeds(label)))])
  table('Memory: one limit, each decision awaited', ['', 'Decisions/s'], rows)
  console.log(`\nAgainst rate-limiter-flexible: ${ratio(speeds('Headgate'), speeds('rate-limiter-flexible'))}`)
  const [few, many] = [10, 1000].map((routes) => speeds(`Headgate, ${routes} route rules`))
  console.log(`Cost at 1,000 rules against 10: ${ratio(few, many)}`)
}
