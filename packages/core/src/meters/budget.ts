import { MAX_COUNT } from '../config/rate.ts'
import type { Calendar } from './calendar.ts'
import type { Meter } from './meter.ts'
import type { Escalation } from './penalty.ts'

export interface BudgetTerms {
  /** Names the stored counter. Budgets of different sizes share an id, and with it what was used. */
  readonly id: string
  readonly meter: Meter
  readonly windowMs: number
  readonly count: number
  /** A token bucket's size. */
  readonly burst?: number | undefined
  /** How many may wait in a leaky bucket. */
  readonly queue?: number | undefined
  /** The share that this request must leave for critical ones. */
  readonly reserved?: number | undefined
  readonly calendar?: Calendar | undefined
  readonly escalation?: Escalation | undefined
}

/** A limit as a store sees it. It comes with each call, so a change of size needs no migration. */
export interface Budget extends BudgetTerms {
  /** How much may be in use at once. */
  readonly capacity: number
  /** A greater cost can never pass. */
  readonly maxCost: number
  /** Lifted for this subject by an override: it neither refuses nor counts. */
  readonly lifted: boolean
}

export function createBudget(terms: BudgetTerms): Budget {
  const { id, meter, windowMs, count, burst, queue, reserved, calendar, escalation } = terms
  const size = count === 0 ? 0 : queue === undefined ? (burst ?? count) : queue + 1
  // The nudge keeps 7% of 100, which is 7.000000000000001, from rounding up to 8.
  const kept = reserved ? Math.ceil(size * reserved - 1e-9) : 0
  const capacity = size - kept
  const largest = Math.max(count, burst ?? 0)
  const maxCost = kept > 0 || count === 0 ? Math.min(capacity, largest) : largest
  return { id, meter, windowMs, count, burst, queue, reserved, calendar, escalation, capacity, maxCost, lifted: false }
}

/** The budget under an override: another count, with the burst scaled to match. */
export function resize(budget: Budget, count: number): Budget {
  if (count === Infinity) return { ...budget, lifted: true }
  const scaled = budget.burst && budget.count ? Math.floor((budget.burst * count) / budget.count + 0.5) : undefined
  const burst = scaled === undefined ? undefined : Math.min(MAX_COUNT, Math.max(1, scaled))
  return createBudget({ ...budget, count, burst })
}
