import { compare } from '../lib/arena.mjs'
import { ONE_LIMIT, PEER_NAMES, THREE_LIMITS } from '../lib/field.mjs'
import { column, median, ratio, table, whole } from '../lib/report.mjs'

const RACES = {
  'three limits, 64 in flight': { limits: THREE_LIMITS, inFlight: 64 },
  'one limit, 64 in flight': { limits: ONE_LIMIT, inFlight: 64 },
  'one limit, one in flight': { limits: ONE_LIMIT, inFlight: 1 },
  'synced, three limits, 1,000 callers': { limits: THREE_LIMITS, inFlight: 64, callers: 1000, synced: true },
}

export async function run({ url, flush }) {
  for (const [title, race] of Object.entries(RACES)) {
    const options = { ...race, url, roundMs: 300 }
    // hitlimit makes its own client, and with one in flight there is nothing to pipeline.
    const pipelined = race.inFlight > 1 ? PEER_NAMES.filter((name) => name !== 'hitlimit') : []
    const peers = [
      ...PEER_NAMES.map((name) => [name, name, options]),
      ...pipelined.map((name) => [`${name}, auto-pipelined`, name, { ...options, autoPipelining: true }]),
    ]
    const entrants = [['Headgate', 'Headgate', options], ...peers, ['floor: PING', 'floor', options]]
    const samples = await compare('decisions', entrants, { rounds: 7 })
    await flush()

    const of = (label, field) => median(column(samples[label], field))
    const [fastest] = peers.map(([label]) => label).sort((a, b) => of(b, 'perSecond') - of(a, 'perSecond'))
    const rows = entrants.map(([label]) => [
      label,
      whole(of(label, 'perSecond')),
      ...['nodeUs', 'redisUs', 'p99Ms'].map((field) => of(label, field).toFixed(2)),
    ])
    table(`Redis: ${title}`, ['', 'Decisions/s', 'Node µs', 'Redis µs', 'p99 ms'], rows)
    const speeds = ['Headgate', fastest].map((label) => column(samples[label], 'perSecond'))
    console.log(`\nAgainst ${fastest}: ${ratio(...speeds)}`)
  }
}
