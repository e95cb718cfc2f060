import type { CompiledLimit } from '../config/compile.ts'
import { HeadgateError, invalidArgument, show } from '../errors.ts'
import type { Caller } from '../identity/caller.ts'
import { holdMs } from '../meters/bucket.ts'
import { grantedOf } from '../meters/fixed-window.ts'
import type { Standing } from '../meters/penalty.ts'
import type { Reading } from '../store/store.ts'
import { type Step, toAmount } from './plan.ts'
import type { Receipt } from './receipt.ts'

export type Outcome = 'allowed' | 'exempt' | 'limited' | 'oversized' | 'blocked' | 'banned' | 'unavailable'

export interface LimitStatus {
  name: string
  /** The count, with any override and grant. */
  limit: number
  remaining: number
  /** Milliseconds until the limit is whole again. */
  resetMs: number
}

/** The answer to one request, over all of its limits. */
export interface Decision {
  readonly allowed: boolean
  readonly outcome: Outcome
  readonly caller: Caller
  /** The longest wait of all limits: 0 if allowed, `Infinity` if never, 1000 for a concurrency limit. */
  readonly retryAfterMs: number
  /** How long a leaky bucket holds the request. The adapters and `acquire` do the holding. */
  readonly delayMs: number
  readonly limits: LimitStatus[]
  /** The name of the limit with the longest wait, if a limit or its penalty refused. */
  readonly refusedBy: string | undefined
  /** Replaces what the request cost the named limit, once, in the period that was charged. May leave debt. */
  settle(name: string, actualCost: number): Promise<void>
  /** Gives back what the request spent, at most once. */
  refund(): Promise<void>
  /** Frees the request's concurrency slots. The adapters do this when the response ends. */
  release(): Promise<void>
}

/** One limit of a request, under the name that the response gives it. */
export interface Line {
  readonly name: string
  readonly limit: CompiledLimit
  readonly reading: Reading
  readonly receipt: Receipt
  readonly index: number
}

const SEVERITY: Record<Outcome, number> = {
  allowed: 0,
  exempt: 0,
  limited: 1,
  oversized: 2,
  blocked: 3,
  banned: 4,
  unavailable: 5,
}
const UNAVAILABLE_RETRY_MS = 1000

export function statusOf(name: string, { budget, state }: Reading): LimitStatus {
  return {
    name,
    limit: budget.count + grantedOf(state),
    remaining: Math.max(0, budget.meter.remaining(state, budget)),
    resetMs: budget.meter.resetMs(state, budget),
  }
}

export const isShown = ({ limit, reading }: Line): boolean => !limit.spec.shadow && !reading.budget.lifted

/** The limits of every layer, outermost first. A repeated name gets a number. */
export function linesOf(receipt: Receipt): Line[] {
  const lines = receipt.outer ? linesOf(receipt.outer) : []
  const { steps, readings } = receipt
  for (let index = 0; index < steps.length; index++) {
    const { op, limit } = steps[index] as Step
    if (!limit || (op !== 'take' && op !== 'shadow')) continue
    let name = limit.name
    // A shadow limit changes no response, and so takes no name from a real one.
    const isTaken = (line: Line): boolean => line.name === name && !line.limit.spec.shadow
    for (let n = 2; receipt.outer && lines.some(isTaken); n++) name = `${limit.name}-${n}`
    lines.push({ name, limit, reading: readings[index] as Reading, receipt, index })
  }
  return lines
}

export class Verdict implements Decision {
  allowed = true
  outcome: Outcome = 'allowed'
  readonly caller: Caller
  retryAfterMs = 0
  delayMs = 0
  limits: LimitStatus[] = []
  refusedBy: string | undefined = undefined
  readonly #receipt: Receipt

  /** `outcome` is for a request that the store did not decide. */
  constructor(caller: Caller, receipt: Receipt, outcome?: 'exempt' | 'banned' | 'unavailable') {
    this.caller = caller
    this.#receipt = receipt
    let refuser: CompiledLimit | undefined

    const { steps, readings } = receipt
    for (let i = 0; i < steps.length; i++) {
      const { op, limit, amount } = steps[i] as Step
      const reading = readings[i] as Reading
      if (op === 'shadow' || reading.budget.lifted) continue
      if (op === 'take') {
        this.limits.push(statusOf((limit as CompiledLimit).name, reading))
        if (reading.waitMs > 0) {
          if (this.#refuse(reading.waitMs === Infinity ? 'oversized' : 'limited', reading.waitMs)) refuser = limit
        } else if (receipt.admitted && reading.budget.queue !== undefined) {
          this.delayMs = Math.max(this.delayMs, holdMs(reading.state, reading.budget, amount))
        }
      } else {
        const { blockLeftMs, banned } = reading.state as Standing
        if (blockLeftMs > 0 && this.#refuse(banned ? 'banned' : 'blocked', blockLeftMs)) refuser = limit ?? refuser
      }
    }
    this.refusedBy = refuser?.name

    if (outcome === 'banned') this.#refuse(outcome, Infinity)
    else if (outcome === 'unavailable') this.#refuse(outcome, UNAVAILABLE_RETRY_MS)
    if (receipt.outer) {
      const lines = linesOf(receipt).filter(isShown)
      this.limits = lines.map(({ name, reading }) => statusOf(name, reading))
      this.refusedBy = lines.find(({ limit }) => limit === refuser)?.name
    }
    if (outcome === 'exempt' && this.limits.length === 0) this.outcome = outcome
  }

  get receipt(): Receipt {
    return this.#receipt
  }

  /** Whether what refused it is a concurrency limit, whose wait is only a guess. */
  get waitsForSlot(): boolean {
    const refuser = linesOf(this.#receipt).find(({ name }) => name === this.refusedBy)
    return this.outcome === 'limited' && refuser?.limit.spec.algorithm === 'concurrency'
  }

  /** The refusal of a request that was admitted to a queue, found it too long, and has been refunded. */
  withdrawn(retryAfterMs: number): Verdict {
    const refusal = new Verdict(this.caller, this.#receipt)
    refusal.#refuse('limited', retryAfterMs)
    refusal.delayMs = 0
    refusal.refusedBy = linesOf(this.#receipt).find(({ limit }) => limit.budget.queue !== undefined)?.name
    return refusal
  }

  async settle(name: string, actualCost: number): Promise<void> {
    const actual = toAmount(actualCost, 'actualCost')
    const named = linesOf(this.#receipt).filter((line) => line.name === name)
    const line = named.find(isShown) ?? named[0]
    if (line?.limit.spec.algorithm === 'concurrency') {
      throw invalidArgument('name', `${show(name)} is a concurrency limit, where a request is always one slot.`)
    }
    if (line) return line.receipt.settle(line.index, actual)

    // A handler should not have to know whether its caller was exempt, or on a tier without this limit.
    const known = layersOf(this.#receipt).flatMap(({ issuer }) => [...issuer.policy.names])
    if (!known.includes(name)) throw unknownLimit(name, known)
  }

  async refund(): Promise<void> {
    await Promise.all(layersOf(this.#receipt).map((receipt) => receipt.refund()))
  }

  async release(): Promise<void> {
    await Promise.all(layersOf(this.#receipt).map((receipt) => receipt.release()))
  }

  /** Returns whether this is the longest wait so far. */
  #refuse(outcome: Outcome, waitMs: number): boolean {
    this.allowed = false
    if (SEVERITY[outcome] > SEVERITY[this.outcome]) this.outcome = outcome
    if (waitMs <= this.retryAfterMs) return false
    this.retryAfterMs = waitMs
    return true
  }
}

export function layersOf(receipt: Receipt | undefined): Receipt[] {
  return receipt ? [...layersOf(receipt.outer), receipt] : []
}

export function unknownLimit(name: unknown, known: Iterable<string>): HeadgateError {
  const names = [...new Set(known)].slice(0, 20).map(show).join(', ')
  const message = `${show(name)} is not a limit here. ${names ? `The limits are ${names}.` : 'There are none.'}`
  return new HeadgateError('UNKNOWN_LIMIT', [{ path: 'name', message }])
}
