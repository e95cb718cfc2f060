import type { Caller, Outcome, SimulatedResult } from '@headgate/core'
import { clipped } from '../format.ts'
import type { LoggedRequest } from '../log/request.ts'
import { type Gauge, spreadOf, Window } from './peaks.ts'
import type { Findings, Traffic } from './report.ts'
import { Timeline } from './timeline.ts'

interface Refusals<Party> {
  refused: number
  readonly first: number
  last: number
  /** A limit's callers, or a caller's limits. */
  readonly parties: Set<Party>
}

interface CallerTally {
  readonly caller: string
  readonly kind: 'id' | 'ip'
  requests: number
  refusals: Refusals<string> | undefined
  /** A caller uses few routes, so a search of its own list beats a look-up among all of a route's callers. */
  readonly gauges: RouteGauge[]
}

interface RouteGauge extends Gauge {
  readonly route: RouteTally
}

interface RouteTally {
  requests: number
  refused: number
  readonly gauges: Gauge[]
}

/** Paths that no rule names are told apart up to this many, since a scanner can invent any number of them. */
const MAX_ROUTES = 500
/** A number, a UUID, or a long run of letters and digits with a digit in it. */
const ID_SEGMENT = /\/(?:\d+|[\da-f-]{36}|(?=[a-z_]*\d)\w{16,})(?=\/|$)/gi

const iso = (ms: number): string => new Date(ms).toISOString()
const newRoute = (): RouteTally => ({ requests: 0, refused: 0, gauges: [] })
const spanOf = ({ refused, first, last }: Refusals<unknown>) => ({ refused, first: iso(first), last: iso(last) })

function noted<Party>(before: Refusals<Party> | undefined, party: Party, at: number): Refusals<Party> {
  const refusals = before ?? { refused: 0, first: at, last: at, parties: new Set() }
  refusals.refused++
  refusals.last = at
  refusals.parties.add(party)
  return refusals
}

function trafficOf({ requests, refused, gauges }: RouteTally): Traffic {
  return { requests, refused, callers: gauges.length, peak: spreadOf(gauges) }
}

/** Adds up a replay's decisions, which come in order of time. */
export class Tally {
  requests = 0
  #refused = 0
  #from = 0
  #to = 0
  readonly #outcomes: Partial<Record<Outcome, number>> = {}
  readonly #callers = { id: new Map<string, CallerTally>(), ip: new Map<string, CallerTally>() }
  readonly #limits = new Map<string, Refusals<CallerTally>>()
  readonly #shadowLimits = new Map<string, Refusals<CallerTally>>()
  readonly #overall = newRoute()
  readonly #routes = new Map<string, RouteTally>()
  readonly #timeline = new Timeline()
  readonly #window: Window

  constructor(windowMs: number) {
    this.#window = new Window(windowMs)
  }

  add(request: LoggedRequest, { decision, route, cost, shadowRefusedBy }: SimulatedResult): void {
    const { at } = request
    const { allowed, outcome } = decision
    const caller = this.#callerOf(decision.caller)
    caller.requests++
    if (this.requests++ === 0) this.#from = at
    this.#to = at
    this.#outcomes[outcome] = (this.#outcomes[outcome] ?? 0) + 1
    this.#timeline.add(at, !allowed)

    if (!allowed) {
      // The config's own penalty and its deny list are not limits, and have no name.
      const limit = decision.refusedBy ?? `(${outcome})`
      this.#refused++
      caller.refusals = noted(caller.refusals, limit, at)
      this.#limits.set(limit, noted(this.#limits.get(limit), caller, at))
    }
    for (const name of shadowRefusedBy) this.#shadowLimits.set(name, noted(this.#shadowLimits.get(name), caller, at))

    const isPreflight = request.method === 'OPTIONS'
    const traffic = this.#routeOf(isPreflight ? '(preflight)' : (route ?? this.#shapeOf(request)))
    this.#count(traffic, caller, cost, at, allowed)
    if (outcome !== 'exempt' && !isPreflight) this.#count(this.#overall, caller, cost, at, allowed)
  }

  findings(top: number): Findings {
    const callers = [...this.#callers.id.values(), ...this.#callers.ip.values()]
    const refused = callers.flatMap(({ caller, kind, requests, refusals }) =>
      refusals ? { caller, kind, requests, refusals } : [],
    )
    const limitsIn = (limits: Map<string, Refusals<CallerTally>>, shadow: boolean) =>
      [...limits]
        .map(([name, refusals]) => ({ name, shadow, callers: refusals.parties.size, ...spanOf(refusals) }))
        .sort((a, b) => b.refused - a.refused)
    const { stepMs, slices } = this.#timeline
    return {
      requests: this.requests,
      refused: this.#refused,
      callers: callers.length,
      refusedCallers: refused.length,
      from: iso(this.#from),
      to: iso(this.#to),
      outcomes: this.#outcomes,
      limits: [...limitsIn(this.#limits, false), ...limitsIn(this.#shadowLimits, true)],
      topCallers: refused
        .sort((a, b) => b.refusals.refused - a.refusals.refused)
        .slice(0, top)
        .map(({ refusals, ...caller }) => ({ ...caller, ...spanOf(refusals), limits: [...refusals.parties] })),
      windowMs: this.#window.ms,
      overall: trafficOf(this.#overall),
      routes: [...this.#routes]
        .map(([route, tally]) => ({ route, ...trafficOf(tally) }))
        .sort((a, b) => b.requests - a.requests),
      timeline: { stepMs, slices: slices.map((slice) => ({ ...slice, start: iso(slice.start) })) },
    }
  }

  #count(route: RouteTally, caller: CallerTally, cost: number, at: number, allowed: boolean): void {
    route.requests++
    if (!allowed) route.refused++
    let gauge = caller.gauges.find((each) => each.route === route)
    if (!gauge) {
      gauge = { route, level: 0, peak: 0 }
      caller.gauges.push(gauge)
      route.gauges.push(gauge)
    }
    this.#window.add(gauge, cost, at)
  }

  #callerOf({ id, ip }: Caller): CallerTally {
    const kind = id === undefined ? 'ip' : 'id'
    const caller = id ?? (ip as string)
    let tally = this.#callers[kind].get(caller)
    if (!tally) {
      tally = { caller, kind, requests: 0, refusals: undefined, gauges: [] }
      this.#callers[kind].set(caller, tally)
    }
    return tally
  }

  #routeOf(label: string): RouteTally {
    let route = this.#routes.get(label)
    if (!route) {
      route = newRoute()
      this.#routes.set(label, route)
    }
    return route
  }

  /** A route for a request that no rule names: its path, with whatever looks like an id taken out. */
  #shapeOf({ method, url, status }: LoggedRequest): string {
    if (status === 404) return '(not found)'
    const query = url.indexOf('?')
    const path = clipped(query === -1 ? url : url.slice(0, query), 200).replace(ID_SEGMENT, '/:id')
    const label = `${method === 'HEAD' ? 'GET' : method} ${path}`
    return this.#routes.size < MAX_ROUTES || this.#routes.has(label) ? label : '(other)'
  }
}
