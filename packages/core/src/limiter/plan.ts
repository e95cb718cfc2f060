import { hash } from 'node:crypto'
import type { CompiledLimit } from '../config/compile.ts'
import { formatPath } from '../config/fields.ts'
import type { Cost } from '../config/limit-schema.ts'
import { MAX_COUNT, parseCount } from '../config/rate.ts'
import type { Selection } from '../config/selection.ts'
import { invalidArgument, show } from '../errors.ts'
import { type Caller, toName } from '../identity/caller.ts'
import { andThen, isPending, type MaybePromise, mapInTurn } from '../maybe-async.ts'
import type { Budget } from '../meters/budget.ts'
import type { Entry, Operation, SubjectKind } from '../store/store.ts'
import type { Warn } from './events.ts'

/** An entry that knows which limit it is for. The check of the caller's own record is for none. */
export interface Step extends Entry {
  readonly limit: CompiledLimit | undefined
}

/** One request, as far as limits care. */
export interface Ask {
  readonly caller: Caller
  readonly selection: Selection
  /** What callbacks are given. */
  readonly request: unknown
  /** In place of the rule's cost. */
  readonly cost: number | undefined
}

/** Longer subjects are hashed, so that a 16 KB id costs what a short one does. A hash is longer, and so is no subject. */
const MAX_SUBJECT_LENGTH = 64

export function toAmount(value: unknown, path: string): number {
  if (Number.isInteger(value) && (value as number) >= 0 && (value as number) <= MAX_COUNT) return value as number
  const amount = parseCount(value, path)
  if (amount === Infinity)
    throw invalidArgument(path, `${show(value)} is not an amount. Use a whole number, 0 or more.`)
  return amount
}

/** The step on `limit`'s subject, or on the caller if there is no limit. Nothing if the limit does not apply. */
export function stepFor(
  op: Operation,
  budget: Budget,
  limit: CompiledLimit | undefined,
  caller: Caller,
  amount: number,
  custom?: string,
): Step | undefined {
  const by = limit?.spec.by
  let kind: SubjectKind
  let subject: string | undefined
  if (custom !== undefined) [kind, subject] = ['custom', custom]
  else if (by === 'all') [kind, subject] = ['all', '']
  else if (by === 'org') [kind, subject] = ['org', caller.org]
  else if (caller.id === undefined || (by === 'ip' && caller.ip !== undefined)) {
    kind = 'ip'
    subject = caller.ip
  } else {
    kind = 'id'
    subject = caller.id
  }
  if (subject === undefined) return undefined
  if (subject.length > MAX_SUBJECT_LENGTH) subject = `#${hash('sha256', subject)}`
  return { op, budget, kind, subject, amount, limit }
}

/** What the user's callbacks said about one limit. */
interface Answers {
  readonly custom: string | undefined
  readonly cost: number | undefined
}

/** The batch that decides a request: a step for each limit, and a check of each penalty that comes with one. */
export function plan(ask: Ask, tier: string | undefined, warn: Warn): MaybePromise<Step[]> {
  const { selection, caller, request } = ask
  const { limits, dynamic } = selection.forTier(tier)
  if (!dynamic) {
    const costs = selection.costs as number[]
    const cost = ask.cost ?? (costs.length === 1 ? (costs[0] as number) : Math.max(...costs))
    return stepsOf(limits, caller, cost, selection.critical === true)
  }

  const { critical } = selection
  const costs = ask.cost === undefined ? mapInTurn(selection.costs, (cost) => costOf(cost, ask, 'cost')) : [ask.cost]
  return andThen(costs, (costs) =>
    andThen(typeof critical === 'function' ? critical(request, caller) : critical, (critical) =>
      andThen(
        mapInTurn(limits, (limit) => (limit.spec.shadow ? answerQuietly(limit, ask, warn) : answer(limit, ask))),
        (answers) => stepsOf(limits, caller, Math.max(...costs), !!critical, answers),
      ),
    ),
  )
}

function stepsOf(
  limits: readonly CompiledLimit[],
  caller: Caller,
  ruleCost: number,
  critical: boolean,
  answers?: readonly (Answers | undefined)[],
): Step[] {
  const steps: Step[] = []
  for (let i = 0; i < limits.length; i++) {
    const limit = limits[i] as CompiledLimit
    const { spec } = limit
    const answered = answers?.[i]
    if (answers && !answered) continue

    const cost =
      spec.algorithm === 'concurrency' ? 1 : (answered?.cost ?? (spec.cost as number | undefined) ?? ruleCost)
    const budget = critical ? limit.criticalBudget : limit.budget
    const step = stepFor(spec.shadow ? 'shadow' : 'take', budget, limit, caller, cost, answered?.custom)
    if (!step) continue
    steps.push(step)
    if (limit.penalty) steps.push({ ...step, op: 'check', budget: limit.penalty, amount: 1 })
  }
  return steps
}

function costOf(cost: Cost, { request, caller }: Ask, path: string): MaybePromise<number> {
  return typeof cost === 'function' ? andThen(cost(request, caller), (value) => toAmount(value, `${path}()`)) : cost
}

function answer({ spec }: CompiledLimit, ask: Ask): MaybePromise<Answers> {
  const { by, cost, path } = spec
  return andThen(typeof by === 'function' ? by(ask.request, ask.caller) : undefined, (subject) => {
    const custom =
      typeof subject === 'string' && subject ? subject : toName(subject, `${formatPath([...path, 'by'])}()`)
    if (typeof cost !== 'function') return { custom, cost }
    return andThen(costOf(cost, ask, formatPath([...path, 'cost'])), (cost) => ({ custom, cost }))
  })
}

/** A shadow limit changes no response, not even by throwing. */
function answerQuietly(limit: CompiledLimit, ask: Ask, warn: Warn): MaybePromise<Answers | undefined> {
  const skip = (error: unknown): undefined => {
    warn('CALLBACK_FAILED', `A callback of the shadow limit ${show(limit.name)} threw, so it was skipped.`, error)
  }
  try {
    const answers = answer(limit, ask)
    return isPending(answers) ? Promise.resolve(answers).catch(skip) : answers
  } catch (error) {
    return skip(error)
  }
}
