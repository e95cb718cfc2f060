import { type Config, describeConfig, type SimulatedResult, simulate } from '@headgate/core'
import { clipped, counted, span } from '../format.ts'
import { type Log, MAX_BAD_LINES, nothingToReplay } from '../log/log.ts'
import { inOrder } from '../log/merge.ts'
import type { LoggedCaller, NamedFields } from '../log/request.ts'
import { Failure, reasonOf } from '../terminal.ts'
import type { Findings, Report } from './report.ts'
import { StandIn } from './stand-in.ts'
import { Tally } from './tally.ts'

export interface Replay {
  readonly config: Config
  readonly logs: readonly Log[]
  readonly fields: NamedFields
  /** For callers whose line names none. */
  readonly tier: string | undefined
  readonly windowMs: number
  readonly reorderMs: number
  readonly top: number
  readonly onProgress: () => void
}

/** What the log could not tell the limiter, met along the way. */
class Gaps {
  undecided = 0
  firstError = ''
  hasDurations = false
  readonly unknownTiers = new Set<string>()
}

const MAX_UNKNOWN_TIERS = 5
/** Fewer requests than this from one address are more likely a trial than a proxy. */
const PROXY_SUSPICION = 100

const total = (logs: readonly Log[], count: 'unreadable' | 'late' | 'other'): number =>
  logs.reduce((sum, log) => sum + log[count], 0)

/** Runs the logs through the config. */
export async function replayLogs(replay: Replay): Promise<Omit<Report, 'config'>> {
  const { config, logs, fields } = replay
  const simulation = simulate(config)
  const tally = new Tally(replay.windowMs)
  const gaps = new Gaps()
  const onKnownTier = (caller: LoggedCaller): LoggedCaller => {
    const { tier } = caller
    if (tier !== undefined && Object.hasOwn(config.tiers ?? {}, tier)) return caller
    if (tier !== undefined && gaps.unknownTiers.size < MAX_UNKNOWN_TIERS) gaps.unknownTiers.add(clipped(tier, 40))
    // Saying the default here spares the limiter a copy of every caller.
    return { ip: caller.ip, id: caller.id, org: caller.org, tier: replay.tier ?? config.defaultTier }
  }

  try {
    for await (const batch of inOrder(logs)) {
      for (const logged of batch) {
        const { at, method, url: path, status, durationMs, forwardedFor } = logged
        const [caller, request] = [onKnownTier(logged.caller), new StandIn(logged)]
        gaps.hasDurations ||= durationMs !== undefined
        const asked = { at, caller, method, path, status, durationMs, forwardedFor, request }
        let result: SimulatedResult
        try {
          result = await simulation.run(asked)
        } catch (error) {
          if (gaps.undecided++ === 0) gaps.firstError = `${method} ${clipped(path, 60)}: ${reasonOf(error)}`
          continue
        }
        tally.add(logged, result)
      }
      replay.onProgress()
    }
  } finally {
    await simulation.close()
  }

  const names = logs.map(({ name }) => name)
  if (tally.requests + gaps.undecided === 0) throw nothingToReplay(names.join(', '), [])
  if (tally.requests === 0)
    throw new Failure(`A callback of the config threw on every request, first on ${gaps.firstError}`)
  const [role] = fields.unseen
  if (role) throw new Failure(`No request has a value in the field "${fields.names[role]}". Check --${role}-field.`)

  const findings = tally.findings(replay.top)
  return {
    logs: names,
    ...findings,
    unreadable: total(logs, 'unreadable'),
    late: total(logs, 'late'),
    undecided: gaps.undecided,
    otherLines: total(logs, 'other'),
    unreadableLines: logs.flatMap(({ badLines }) => badLines).slice(0, MAX_BAD_LINES),
    notes: notesOn(replay, findings, gaps),
  }
}

function hasConcurrency(config: Config): boolean {
  const description = describeConfig(config)
  const limits = [undefined, ...Object.keys(config.tiers ?? {})].flatMap((tier) => description.limits({ tier }))
  return limits.some(({ algorithm }) => algorithm === 'concurrency')
}

function notesOn({ config, logs, fields, tier, reorderMs }: Replay, findings: Findings, gaps: Gaps): string[] {
  const late = total(logs, 'late')
  const fallback = tier ?? config.defaultTier
  const byAddress = fields.names.id === undefined
  const unknownTiers = [...gaps.unknownTiers].map((name) => JSON.stringify(name)).join(', ')
  return [
    late > 0 &&
      `Left out: ${counted(late, 'request')} more than ${span(reorderMs)} out of order. Pass a longer --reorder, or pass each log as a file of its own.`,
    gaps.undecided > 0 &&
      `Left out: ${counted(gaps.undecided, 'request')} on which a callback of the config threw. A log has no bodies or sessions. The first was ${gaps.firstError}`,
    byAddress &&
      config.identify !== undefined &&
      'Callers were counted by address, since a log has no credentials to verify. If it names them, pass --id-field.',
    byAddress &&
      findings.callers === 1 &&
      findings.requests >= PROXY_SUSPICION &&
      "Every request has one address. If that is a proxy's, name the client's with --ip-field.",
    fields.names.tier === undefined &&
      tier === undefined &&
      Object.keys(config.tiers ?? {}).length > 1 &&
      `Every caller was on the default tier "${fallback}". Pass --tier or --tier-field for others.`,
    unknownTiers !== '' &&
      `The log has tiers that the config lacks (${unknownTiers}).${fallback ? ` They were replayed as "${fallback}".` : ''}`,
    !gaps.hasDurations &&
      hasConcurrency(config) &&
      'The log does not say how long requests took, so concurrency limits were not tried.',
  ].filter((note) => typeof note === 'string')
}
