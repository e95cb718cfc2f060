import { bucket } from '../meters/bucket.ts'
import { type Budget, createBudget } from '../meters/budget.ts'
import { Calendar } from '../meters/calendar.ts'
import { fixedWindow } from '../meters/fixed-window.ts'
import type { Meter } from '../meters/meter.ts'
import { penalty } from '../meters/penalty.ts'
import { slidingCounter } from '../meters/sliding-counter.ts'
import { slidingLog } from '../meters/sliding-log.ts'
import { slots } from '../meters/slots.ts'
import type { LimitSpec } from './limit-schema.ts'
import { counterTraits } from './names.ts'
import type { PenaltySpec } from './penalty-schema.ts'

const METERS: Record<LimitSpec['algorithm'], Meter> = {
  'token-bucket': bucket,
  'leaky-bucket': bucket,
  'fixed-window': fixedWindow,
  'sliding-log': slidingLog,
  'sliding-counter': slidingCounter,
  concurrency: slots,
}

/** A limit that is ready for requests. */
export interface CompiledLimit {
  readonly name: string
  readonly spec: LimitSpec
  readonly budget: Budget
  /** The same counter, with its reserved share open. */
  readonly criticalBudget: Budget
  /** The record of this limit's own penalty. */
  readonly penalty: Budget | undefined
  /**
   * Names a second counter, of requests that finished and stayed counted. A limit that counts by outcome
   * is also filled by requests in flight, and those must not lead to a block.
   */
  readonly finishedId: string | undefined
}

export interface Surroundings {
  readonly namespace: string
  readonly timeZone: string
  /** Whether the config has a penalty of its own, to which this limit's refusals add. */
  readonly penalized: boolean
}

const calendars = new Map<string, Calendar>()

function calendarOf({ algorithm, period }: LimitSpec, timeZone: string): Calendar | undefined {
  if (algorithm !== 'fixed-window' || !period.calendar) return undefined
  const key = `${period.calendar} ${timeZone}`
  if (!calendars.has(key)) calendars.set(key, new Calendar(period.calendar, timeZone))
  return calendars.get(key)
}

/** Stored data is found by this id: changing how it is made loses every counter. */
const counterId = (...parts: string[]): string => JSON.stringify(parts)

export function budgetOf(spec: LimitSpec, id: string, calendar?: Calendar): Budget {
  const { algorithm, period, count, burst, queue, reserved } = spec
  return createBudget({ id, meter: METERS[algorithm], windowMs: period.ms, count, burst, queue, reserved, calendar })
}

/** The record of a config's penalty, or of one limit's. */
export function penaltyBudget(escalation: PenaltySpec | undefined, namespace: string, limitName = ''): Budget {
  const id = counterId(namespace, limitName, 'penalty')
  return createBudget({ id, meter: penalty, windowMs: 1, count: 1, escalation })
}

export function compileLimit(spec: LimitSpec, name: string, around: Surroundings): CompiledLimit {
  const parts = [around.namespace, name, ...counterTraits(spec)]
  const budget = budgetOf(spec, counterId(...parts), calendarOf(spec, around.timeZone))
  return {
    name,
    spec,
    budget,
    criticalBudget: spec.reserved ? createBudget({ ...budget, reserved: 0 }) : budget,
    penalty: spec.penalty && penaltyBudget(spec.penalty, around.namespace, name),
    finishedId: spec.counts && (spec.penalty || around.penalized) ? counterId(...parts, 'finished') : undefined,
  }
}
