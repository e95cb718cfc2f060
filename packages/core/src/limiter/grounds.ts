import type { CompiledLimit } from '../config/compile.ts'
import type { Standing } from '../meters/penalty.ts'
import type { Reading } from '../store/store.ts'
import { linesOf } from './lines.ts'
import type { Receipt } from './receipt.ts'

/** The outcome of a request that the store did not decide. */
export type Ruling = 'exempt' | 'banned' | 'unavailable'

/** The gravest comes last. */
const REFUSALS = ['limited', 'oversized', 'blocked', 'banned']

export interface Grounds {
  readonly outcome: 'limited' | 'oversized' | 'blocked' | 'banned' | 'unavailable'
  readonly retryAfterMs: number
  readonly refusedBy: string | undefined
}

const UNAVAILABLE_RETRY_MS = 1000

/** Why a request was refused: the gravest outcome of all its steps, and the longest wait. */
export function groundsOf(receipt: Receipt, ruling: Ruling | undefined): Grounds {
  if (ruling === 'banned') return { outcome: ruling, retryAfterMs: Infinity, refusedBy: undefined }
  if (ruling === 'unavailable') return { outcome: ruling, retryAfterMs: UNAVAILABLE_RETRY_MS, refusedBy: undefined }

  let outcome: Grounds['outcome'] = 'limited'
  let retryAfterMs = 0
  let refuser: CompiledLimit | undefined
  for (const [i, { op, limit }] of receipt.steps.entries()) {
    if (op === 'shadow') continue
    const reading = receipt.readings[i] as Reading
    // A penalty's reading is from after any strike, so the refusal that completes an offence reports the block.
    const { blockLeftMs, banned } = reading.state as Standing
    const waitMs = op === 'take' ? reading.waitMs : blockLeftMs
    if (waitMs === 0) continue

    const own = op === 'take' ? (waitMs === Infinity ? 'oversized' : 'limited') : banned ? 'banned' : 'blocked'
    if (REFUSALS.indexOf(own) > REFUSALS.indexOf(outcome)) outcome = own
    if (waitMs > retryAfterMs) {
      retryAfterMs = waitMs
      refuser = limit ?? refuser
    }
  }
  const refusedBy = receipt.outer ? linesOf(receipt).find(({ limit }) => limit === refuser)?.name : refuser?.name
  return { outcome, retryAfterMs, refusedBy }
}
