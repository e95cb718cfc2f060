import type { Budget, Entry } from '@headgate/core/internal'
import type { Call } from './call.ts'
import { counterIdOf, type Layout, type Place } from './layout.ts'

/** JSON has no Infinity, but Redis reads this as one. */
const INFINITY = '1e999'
const numeral = (value: number): string => (value === Infinity ? INFINITY : String(value))

interface Terms {
  readonly counterId: number
  /** Without its closing brace, so that a calendar can follow. */
  readonly json: string
  readonly hasLog: boolean
}

const termsByBudget = new WeakMap<Budget, Terms>()

function termsOf(budget: Budget): Terms {
  let terms = termsByBudget.get(budget)
  if (!terms) {
    const { meter, windowMs, count, capacity, maxCost, burst, queue, reserved, escalation } = budget
    const counterId = counterIdOf(budget)
    const sizes = meter.name === 'penalty' ? {} : { windowMs, count, capacity, maxCost, burst, queue, reserved }
    const fields = { id: counterId, meter: meter.name, ...sizes, escalation }
    // Only Infinity turns into null.
    const json = JSON.stringify(fields, (name, value) => (name === 'contact' ? undefined : value))
    terms = { counterId, json: json.replaceAll('null', INFINITY).slice(0, -1), hasLog: !!meter.blank(0).log }
    termsByBudget.set(budget, terms)
  }
  return terms
}

function budgetJson(budget: Budget, now: number): string {
  const { calendar } = budget
  if (!calendar) return `${termsOf(budget).json}}`
  const { start, end } = calendar.spanOf(now)
  return `${termsOf(budget).json},"boundaries":[${calendar.spanOf(start - 1).start},${start},${end},${calendar.spanOf(end).end}]}`
}

/**
 * The calls of a batch, as the script reads them. Most calls differ only in whom they are for, so what they do is
 * written once, as a plan whose entries name a budget and a place by number.
 */
export class Request {
  readonly keys: string[] = []
  readonly #layout: Layout
  readonly #budgets: Budget[] = []
  readonly #plans: string[] = []
  readonly #calls: string[] = []

  constructor(layout: Layout, calls: readonly Call[]) {
    this.#layout = layout
    for (const call of calls) this.#add(call)
  }

  get longestWindowMs(): number {
    return this.#budgets.reduce((longest, { windowMs }) => Math.max(longest, windowMs), 0)
  }

  /** `header` is more fields, each followed by a comma. `now` need only be within a day of the truth. */
  json(header: string, now: number): string {
    const budgets = this.#budgets.map((budget) => budgetJson(budget, now))
    return `{${header}"budgets":[${budgets}],"plans":[${this.#plans}],"calls":[${this.#calls}]}`
  }

  #add({ entries, places }: Call): void {
    const { keys } = this
    const base = keys.length
    let [plan, fields, latest] = ['', '', 0]

    for (let i = 0; i < entries.length; i++) {
      const { op, budget, amount, at, forMs } = entries[i] as Entry
      const place = places[i] as Place
      const repeatsFirst = i > 0 && place === places[0]
      if (!repeatsFirst && place !== places[i - 1]) {
        latest = keys.push(this.#layout.hash(place.group)) - base
        fields += `,"${place.field}"`
      }
      plan += `${i > 0 ? ',' : ''}{"op":"${op}","budget":${numberIn(this.#budgets, budget)}`
      plan += `,"place":${repeatsFirst ? 1 : latest},"amount":${numeral(amount)}`
      if (at !== undefined) plan += `,"at":${at}`
      if (forMs !== undefined) plan += `,"forMs":${numeral(forMs)}`

      const { hasLog, counterId } = termsOf(budget)
      if (hasLog) {
        plan += `,"log":${keys.push(this.#layout.log(place, counterId)) - base}`
        fields += ',0'
      }
      plan += '}'
    }
    this.#calls.push(numberIn(this.#plans, `{"places":${keys.length - base},"entries":[${plan}]}`) + fields)
  }
}

/** The item's number in the list, counted from 1 as Lua does. Adds it if it is new. */
function numberIn<T>(list: T[], item: T): number {
  return list.indexOf(item) + 1 || list.push(item)
}
