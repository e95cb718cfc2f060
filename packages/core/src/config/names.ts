import { show } from '../errors.ts'
import { formatPath, type Report } from './fields.ts'
import type { LimitSpec } from './limit-schema.ts'
import { bySpecificity, overlap } from './pattern.ts'
import { type Period, UNIT_MS } from './rate.ts'
import type { RouteSpec, Settings } from './settings.ts'

/** A period as a number of its largest whole unit. 24 hours stay hours, since a day is a calendar period. */
export function inUnits({ ms, calendar }: Period): [times: number, unit: keyof typeof UNIT_MS] {
  if (calendar) return [1, calendar]
  const units = ms > UNIT_MS.day ? (['day', 'hour', 'min', 's'] as const) : (['hour', 'min', 's'] as const)
  const unit = units.find((each) => ms % UNIT_MS[each] === 0) ?? 'ms'
  return [ms / UNIT_MS[unit], unit]
}

export function periodName({ algorithm, period }: Pick<LimitSpec, 'algorithm' | 'period'>): string {
  if (algorithm === 'concurrency') return algorithm
  const [times, unit] = inUnits(period)
  return times === 1 ? unit : `${times}${unit}`
}

export function byName({ by = 'caller' }: LimitSpec): string {
  return typeof by === 'function' ? 'custom' : by
}

export function nameOf(spec: LimitSpec, routeLabel?: string): string {
  if (spec.name !== undefined) return spec.name
  const by = byName(spec)
  return `${routeLabel ? `${routeLabel}:` : ''}${periodName(spec)}${by === 'caller' ? '' : `-by-${by}`}`
}

/** What a stored counter depends on, besides its name. */
export function counterTraits(spec: LimitSpec): string[] {
  return [spec.algorithm, periodName(spec), byName(spec)]
}

interface Use {
  readonly spec: LimitSpec
  readonly tier?: string
  readonly route?: RouteSpec
}

/** Reports limits whose shared name would be ambiguous in a request, or wrong in the store. */
export function checkNames(settings: Settings, attached: readonly RouteSpec[], report: Report): void {
  const uses: Use[] = [
    ...[...settings.tiers].flatMap(([tier, specs]) => specs.map((spec) => ({ spec, tier }))),
    ...settings.limits.map((spec) => ({ spec })),
    ...[...settings.routes, ...attached].flatMap((route) => route.limits.map((spec) => ({ spec, route }))),
  ]
  const earlier = new Map<string, Use[]>()
  for (const use of uses) {
    if (use.spec.count === Infinity) continue
    const name = nameOf(use.spec, use.route?.label)
    const others = earlier.get(name) ?? []
    for (const other of others) {
      const fault = faultBetween(other, use)
      if (!fault) continue
      const where = formatPath(other.spec.path)
      report(use.spec.path, `is named ${show(name)}, as is ${where}, ${fault}. Give one of them another "name".`)
      break
    }
    earlier.set(name, [...others, use])
  }
}

function faultBetween(a: Use, b: Use): string | undefined {
  if (meet(a, b) && !isSameLimit(a.spec, b.spec)) return 'and one request can meet both'
  if (String(counterTraits(a.spec)) !== String(counterTraits(b.spec))) {
    return 'but limits that share a budget must agree on algorithm, period and "by"'
  }
  // A caller is on one tier at a time, but callers on several tiers can share any other subject.
  const apart = a.tier !== undefined && b.tier !== undefined && a.tier !== b.tier && byName(a.spec) === 'caller'
  if (!a.spec.shadow !== !b.spec.shadow && !apart) return "but a shadow limit must not spend a real one's budget"
  return undefined
}

function meet(a: Use, b: Use): boolean {
  if (a.route === b.route) return a.tier === undefined || b.tier === undefined || a.tier === b.tier
  if (!a.route || !b.route) return (a.route ?? b.route)?.inherit !== false
  const [one, other] = [a.route.pattern, b.route.pattern]
  if (!one || !other) return a.route.label === b.route.label && !!(one ?? other) && b.route.inherit !== false
  const narrower = bySpecificity(one, other) > 0 ? a.route : b.route
  return overlap(one, other) && narrower.inherit !== false
}

function isSameLimit(a: LimitSpec, b: LimitSpec): boolean {
  const same = (field: keyof LimitSpec): boolean => a[field] === b[field]
  return (
    (['count', 'burst', 'queue', 'cost', 'counts'] as const).every(same) &&
    (typeof a.by !== 'function' || same('by')) &&
    (a.reserved ?? 0) === (b.reserved ?? 0) &&
    JSON.stringify(a.penalty) === JSON.stringify(b.penalty)
  )
}
