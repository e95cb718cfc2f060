import type { CompiledLimit } from './compile.ts'
import type { Cost, RuleSpec } from './limit-schema.ts'

export interface CompiledRule extends Omit<RuleSpec, 'limits'> {
  readonly limits: readonly CompiledLimit[]
}

/** The limits of one kind of request. */
export interface Applicable {
  readonly limits: readonly CompiledLimit[]
  /** How many of them have a penalty of their own. */
  readonly penalties: number
  /** Whether planning has to call the user's code. */
  readonly dynamic: boolean
}

type Base = (tier: string | undefined) => readonly CompiledLimit[]

interface Gathered {
  /** The tier's and the app's limits, until a rule drops them. */
  readonly base: Base | undefined
  readonly limits: readonly CompiledLimit[]
  /** The highest of these is the cost: a rule that matched loosely may raise it, but not lower it. */
  readonly costs: readonly Cost[]
  readonly critical: RuleSpec['critical']
}

const NOTHING: Gathered = { base: undefined, limits: [], costs: [1], critical: false }

/** What a run of matching rules adds up to. Each step is remembered, so a request merges nothing. */
export class Selection {
  readonly costs: readonly Cost[]
  readonly critical: RuleSpec['critical']
  /** Whether a rule dropped every limit and none came after. */
  readonly exempt: boolean
  /** False where only shadow limits came after, since those must not bring back a block or a ban. */
  readonly enforced: boolean
  readonly #gathered: Gathered
  readonly #afterExact = new Map<CompiledRule, Selection>()
  readonly #afterLoose = new Map<CompiledRule, Selection>()
  readonly #byTier = new Map<string | undefined, Applicable>()

  static startingFrom(base: Base): Selection {
    return new Selection({ ...NOTHING, base })
  }

  private constructor(gathered: Gathered) {
    this.#gathered = gathered
    this.costs = gathered.costs
    this.critical = gathered.critical
    this.exempt = !gathered.base && gathered.limits.length === 0
    this.enforced = !!gathered.base || gathered.limits.some(({ spec }) => !spec.shadow)
  }

  /** The selection once a more specific rule has matched too. */
  with(rule: CompiledRule, exact: boolean): Selection {
    const known = exact ? this.#afterExact : this.#afterLoose
    let next = known.get(rule)
    if (!next) {
      next = new Selection(gather(this.#gathered, rule, exact))
      known.set(rule, next)
    }
    return next
  }

  /** `tier` is one of the config's, or unset if it has none. */
  forTier(tier: string | undefined): Applicable {
    let applicable = this.#byTier.get(tier)
    if (!applicable) {
      const limits = onePerName([...(this.#gathered.base?.(tier) ?? []), ...this.#gathered.limits])
      const inputs = [this.critical, ...this.costs, ...limits.flatMap(({ spec }) => [spec.by, spec.cost])]
      const penalties = limits.filter(({ penalty }) => penalty).length
      applicable = { limits, penalties, dynamic: inputs.some((input) => typeof input === 'function') }
      this.#byTier.set(tier, applicable)
    }
    return applicable
  }
}

function gather(before: Gathered, rule: CompiledRule, exact: boolean): Gathered {
  const kept = exact && rule.inherit === false ? NOTHING : before
  const mayChangeCritical = rule.critical !== undefined && (exact || rule.critical === false)
  return {
    base: kept.base,
    limits: [...kept.limits, ...rule.limits],
    costs: rule.cost === undefined ? kept.costs : exact ? [rule.cost] : [...kept.costs, rule.cost],
    critical: mayChangeCritical ? rule.critical : kept.critical,
  }
}

/** One budget is charged once. Its limits differ only where a loose match failed to drop one: the smaller wins. */
export function onePerName(limits: readonly CompiledLimit[]): CompiledLimit[] {
  const byName = new Map<string, CompiledLimit>()
  for (const limit of limits) {
    if (limit.spec.count < (byName.get(limit.name)?.spec.count ?? Infinity)) byName.set(limit.name, limit)
  }
  return [...byName.values()]
}
