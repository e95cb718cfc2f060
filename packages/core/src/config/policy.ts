import type { Budget } from '../meters/budget.ts'
import { type CompiledLimit, compileLimit, penaltyBudget } from './compile.ts'
import { type LimitSpec, limitsSchema } from './limit-schema.ts'
import { nameOf } from './names.ts'
import type { Pattern } from './pattern.ts'
import { UNIT_MS } from './rate.ts'
import { type Match, Router } from './router.ts'
import { type CompiledRule, onePerName, Selection } from './selection.ts'
import type { RouteSpec, Settings } from './settings.ts'

/**
 * Gives the namespace of a limit's counters. The empty name is the config's record of offences and bans.
 * `lasting` marks a quota or a penalty, whose loss would be felt.
 */
export type Namespacer = (limitName: string, lasting: boolean) => string

export interface CompiledRoute extends CompiledRule {
  readonly label: string
  readonly pattern: Pattern
}

const DEFAULT_PREFLIGHT = limitsSchema.parse({ name: 'preflight', rate: '600/min', by: 'ip' })

/** A config, compiled once so that a request does no parsing, merging or pattern compiling. */
export class Policy {
  readonly settings: Settings
  /** The record of a caller's offences and bans. It is there without a `penalty` too, for bans by hand. */
  readonly standing: Budget
  readonly tiers: ReadonlyMap<string, readonly CompiledLimit[]>
  readonly appLimits: readonly CompiledLimit[]
  readonly routes: readonly CompiledRoute[]
  /** For a request that matches no route. */
  readonly unrouted: Selection
  /** Every limit's name, even of those dropped as unlimited. */
  readonly names: Set<string> = new Set()
  /** Every limit, on any tier or route. */
  readonly everyLimit: CompiledLimit[] = []
  /** Whether any request can earn a strike, or hold a slot. Most configs spare their requests the question. */
  penalizes: boolean
  hasSlots = false
  readonly #namespaceOf: Namespacer
  readonly #router: Router<CompiledRoute>
  readonly #preflight: Selection
  readonly #attached = new Map<RouteSpec, CompiledRule>()

  /** A `nested` policy leaves the default preflight limit to the one above it. */
  constructor(settings: Settings, namespaceOf: Namespacer, nested: boolean) {
    this.settings = settings
    this.#namespaceOf = namespaceOf
    this.penalizes = settings.penalty !== undefined
    this.standing = penaltyBudget(settings.penalty, namespaceOf('', this.penalizes))
    this.tiers = new Map([...settings.tiers].map(([tier, specs]) => [tier, this.#compile(specs)]))
    this.appLimits = this.#compile(settings.limits)
    this.routes = settings.routes.map((route) => this.#compileRule(route) as CompiledRoute)
    this.#router = new Router(this.routes)
    this.unrouted = Selection.startingFrom((tier) => this.#baseLimits(tier))

    const preflight = this.#compile(settings.preflight ?? (nested ? [] : DEFAULT_PREFLIGHT))
    this.#preflight = Selection.startingFrom(() => preflight)
  }

  match(method: string | undefined, target: string): Match<CompiledRoute>[] {
    return this.#router.match(method, target)
  }

  select(method: string | undefined, target: string): Selection {
    let selection = this.unrouted
    for (const { route, exact } of this.match(method, target)) selection = selection.with(route, exact)
    return selection
  }

  /** A preflight counts only against its own limit, and rules that name OPTIONS. */
  selectPreflight(target: string): Selection {
    return this.match('OPTIONS', target)
      .filter(({ route }) => route.pattern.method === 'OPTIONS')
      .reduce((selection, { route, exact }) => selection.with(route, exact), this.#preflight)
  }

  /** Compiles a rule that a framework keeps with its own route. */
  attach(route: RouteSpec): CompiledRule {
    let rule = this.#attached.get(route)
    if (!rule) {
      rule = this.#compileRule(route)
      this.#attached.set(route, rule)
    }
    return rule
  }

  /** A ban by hand makes `standing` worth keeping, even without a penalty. */
  noteBan(): void {
    this.#namespaceOf('', true)
  }

  /** Every limit that a caller on `tier` can meet, on any route. The tier's and the app's own come first. */
  limitsOf(tier: string | undefined): CompiledLimit[] {
    const base = this.#baseLimits(tier)
    const routed = [...this.routes, ...this.#attached.values()].flatMap((rule) => rule.limits)
    return onePerName([...base, ...routed.filter(({ name }) => !base.some((limit) => limit.name === name))])
  }

  #baseLimits(tier: string | undefined): CompiledLimit[] {
    return [...(tier === undefined ? [] : (this.tiers.get(tier) ?? [])), ...this.appLimits]
  }

  #compileRule(route: RouteSpec): CompiledRule {
    return { ...route, limits: this.#compile(route.limits, route.label) }
  }

  #compile(specs: readonly LimitSpec[], routeLabel?: string): CompiledLimit[] {
    return specs.flatMap((spec) => {
      const name = nameOf(spec, routeLabel)
      this.names.add(name)
      if (spec.count === Infinity) return []
      this.penalizes ||= spec.penalty !== undefined
      this.hasSlots ||= spec.algorithm === 'concurrency'
      const namespace = this.#namespaceOf(name, spec.period.ms >= UNIT_MS.day || spec.penalty !== undefined)
      const { options, penalty } = this.settings
      const limit = compileLimit(spec, name, { namespace, timeZone: options.timeZone ?? 'UTC', penalized: !!penalty })
      this.everyLimit.push(limit)
      return [limit]
    })
  }
}
