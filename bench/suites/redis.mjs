import { compare } from '../lib/arena.mjs'
import { ONE_LIMIT, PEER_NAMES, THREE_LIMITS } from '../lib/field.mjs'
import { column, median, ratio, table, whole } from '../lib/report.mjs'

const RACES = {
  'three limits, 64 in flight': { limits: THREE_LIMITS, inFlight: 64 },
  'one limit, 64 in flight': { limits: ONE_LIMIT, inFlight: 64 },
  'one limit, one in flight': { limits: ONE_LIMIT, inFlight: 1 },
  'synced, three limits, 1,000 callers': { limits: THREE_LIMITS, inFlight: 64, callers: 1000, synced: true },
}

const HEADINGS = ['Decisions/s', 'Node µs', 'Redis µs', 'p99 ms']

function rowsOf(samplesByLabel) {
  return Object.entries(samplesByLabel).map(([label, samples]) => {
    const [perSecond, ...costs] = ['perSecond', 'nodeUs', 'redisUs', 'p99Ms'].map((field) =>
      median(column(samples, field)),
    )
    return [label, whole(perSecond), ...costs.map((cost) => cost.toFixed(2))]
  })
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
    const field = await compare('decisions', entrants, { rounds: 3 })
    await flush()
    table(`Redis: ${title}`, ['', ...HEADINGS], rowsOf(field))

    // Rounds among so many are short bursts after seconds of rest. Sustained speed is measured head to head.
    const speedOf = ([label]) => median(column(field[label], 'perSecond'))
    const [fastest] = peers.toSorted((a, b) => speedOf(b) - speedOf(a))
    const finalists = [entrants[0], fastest, entrants.at(-1)].map(([label, name, more]) => [
      label,
      name,
      { ...more, roundMs: 500 },
    ])
    const final = await compare('decisions', finalists, { rounds: 5, heats: 2 })
    await flush()
    table('Head to head', ['', ...HEADINGS], rowsOf(final))
    for (const [how, samples] of Object.entries({ 'in bursts': field, sustained: final })) {
      console.log(
        `\nAgainst ${fastest[0]}, ${how}: ${ratio(...['Headgate', fastest[0]].map((label) => column(samples[label], 'perSecond')))}`,
      )
    }
  }
}
