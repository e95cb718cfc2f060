// A request is binary, since Redis would spend longer on parsing JSON than on deciding. Text ends in a zero byte.
//
//   header   serial, deadline, injected time, grace (doubles); number of plans (byte); the lane's TTL (text)
//   plan     numbers of entries, places and keys (16 bits each); then its entries, last first
//   entry    operation (text); place, log key (16 bits); amount, time, and the budget's id, window, count, capacity and
//            greatest cost (doubles); meter, seldom-needed terms as JSON (text); 1 and four boundaries, or 0
//   call     the number of its plan (byte); a field for each place
//
// The keys are the lane, and then for each call the hash of each place and the sorted set of each log.
import { type Budget, blank, type Entry } from '@headgate/core/internal'
import type { Call } from './call.ts'
import { counterIdOf, type Layout, type Place } from './layout.ts'
import { Writer } from './writer.ts'

export interface Request {
  readonly keys: string[]
  readonly bytes: Buffer
  /** How long the lane keeps the reply. */
  readonly laneMs: number
}

interface Envelope {
  readonly lane: string
  readonly serial: number
  /** An estimate. The script asks again if it is too far off. */
  readonly redisNow: number
  readonly timeoutMs: number
}

/** What a call does, apart from whom it does it for. */
interface Plan {
  readonly entries: readonly Entry[]
  /** For each entry, the number of its place in the call. */
  readonly placeOf: readonly number[]
  /** For each place, the first entry that has it. */
  readonly firsts: readonly number[]
  readonly logs: readonly number[]
}

interface Terms {
  readonly counterId: number
  readonly hasLog: boolean
  readonly bytes: Uint8Array
}

/** The wait may be given up a little before the timeout, and the deadline must have passed by then. */
const DEADLINE_SHARE = 0.75
const MAX_LANE_MS = 86_400_000
const LANE_MARGIN_MS = 1000
/** Keys outlive what is in them by this much: a little for rounding, and a lot when `clock` may be standing still. */
const GRACE_MS = 100
const GRACE_WITH_CLOCK_MS = 3_600_000

const [writer, termsWriter] = [new Writer(), new Writer()]
const termsByBudget = new WeakMap<Budget, Terms>()

function termsOf(budget: Budget): Terms {
  const known = termsByBudget.get(budget)
  if (known) return known
  const { meter, windowMs, count, capacity, maxCost, burst, queue, reserved } = budget
  const escalation = budget.escalation && { ...budget.escalation, contact: undefined }
  // Only Infinity turns into null, and Redis reads this number as one.
  const json = JSON.stringify({ burst, queue, reserved, escalation }).replaceAll('null', '1e999')
  const counterId = counterIdOf(budget)
  for (const value of [counterId, windowMs, count, capacity, maxCost]) termsWriter.double(value)
  const bytes = new Uint8Array(termsWriter.ascii(`${meter.name}\0${json}\0`).take())
  const terms = { counterId, hasLog: !!blank(meter, 0).log, bytes }
  termsByBudget.set(budget, terms)
  return terms
}

function planOf({ entries, places }: Call): Plan {
  const [placeOf, firsts, logs]: [number[], number[], number[]] = [[], [], []]
  for (let i = 0; i < entries.length; i++) {
    const first = places.indexOf(places[i] as Place)
    placeOf.push(first === i ? firsts.push(i) : (placeOf[first] as number))
    if (termsOf((entries[i] as Entry).budget).hasLog) logs.push(i)
  }
  return { entries, placeOf, firsts, logs }
}

function follows({ entries, places }: Call, plan: Plan): boolean {
  if (entries.length !== plan.entries.length) return false
  for (let i = 0; i < entries.length; i++) {
    const [one, other] = [entries[i] as Entry, plan.entries[i] as Entry]
    if (one.budget !== other.budget || one.op !== other.op || one.amount !== other.amount) return false
    if (one.at !== other.at || one.forMs !== other.forMs) return false
    if (places.indexOf(places[i] as Place) !== plan.firsts[(plan.placeOf[i] as number) - 1]) return false
  }
  return true
}

function writePlan({ entries, placeOf, firsts, logs }: Plan, now: number): void {
  writer
    .short(entries.length)
    .short(firsts.length)
    .short(firsts.length + logs.length)
  for (let i = entries.length - 1; i >= 0; i--) {
    const { op, budget, amount, at, forMs } = entries[i] as Entry
    const { meter, calendar } = budget
    writer.ascii(op === 'check' && meter.name === 'penalty' ? 'guard' : op).byte(0)
    writer.short(placeOf[i] as number).short(logs.includes(i) ? firsts.length + logs.indexOf(i) + 1 : 0)
    writer
      .double(amount)
      .double(at ?? forMs ?? 0)
      .copy(termsOf(budget).bytes)
      .byte(calendar ? 1 : 0)
    if (!calendar) continue
    const { start, end } = calendar.spanOf(now)
    writer
      .double(calendar.spanOf(start - 1).start)
      .double(start)
      .double(end)
      .double(calendar.spanOf(end).end)
  }
}

/** The calls must share their `now`, and be no more than 255. */
export function encode(layout: Layout, calls: readonly Call[], envelope: Envelope): Request {
  const plans: Plan[] = []
  const numbers = calls.map((call) => plans.findIndex((plan) => follows(call, plan)) + 1 || plans.push(planOf(call)))
  let longestWindowMs = 0
  for (const { entries } of plans)
    for (const { budget } of entries) longestWindowMs = Math.max(longestWindowMs, budget.windowMs)

  const { lane, serial, redisNow, timeoutMs } = envelope
  const now = calls[0]?.now
  // After two windows, it no longer matters whether the batch ran.
  const laneMs = Math.min(MAX_LANE_MS, 2 * longestWindowMs) + timeoutMs + LANE_MARGIN_MS
  writer.double(serial).double(redisNow + timeoutMs * DEADLINE_SHARE)
  writer.double(now ?? Number.NaN).double(now === undefined ? GRACE_MS : GRACE_WITH_CLOCK_MS)
  writer.byte(plans.length).ascii(String(laneMs)).byte(0)
  for (const plan of plans) writePlan(plan, now ?? redisNow)

  const keys = [lane]
  calls.forEach(({ entries, places }, n) => {
    const number = numbers[n] as number
    const { firsts, logs } = plans[number - 1] as Plan
    writer.byte(number)
    for (const i of firsts) {
      const { group, field } = places[i] as Place
      keys.push(layout.hash(group))
      writer.ascii(field)
    }
    for (const i of logs) keys.push(layout.log(places[i] as Place, termsOf((entries[i] as Entry).budget).counterId))
  })
  return { keys, bytes: writer.take(), laneMs }
}
