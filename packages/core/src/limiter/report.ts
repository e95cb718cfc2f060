import { grantedOf } from '../meters/fixed-window.ts'
import type { Standing } from '../meters/penalty.ts'
import type { Reading } from '../store/store.ts'
import type { Verdict } from './decision.ts'
import type { Audience } from './events.ts'
import { linesOf, statusOf } from './lines.ts'
import type { Step } from './plan.ts'

/** Tells listeners what a decision meant. */
export function report(audience: Audience, decision: Verdict, request: unknown, nearLimit: number): void {
  const receipt = decision.receipt
  const event = { decision, caller: decision.caller, request, limit: decision.refusedBy }
  audience.emit(decision.allowed ? 'allowed' : 'refused', event)

  if (!decision.allowed) {
    for (const [i, { op, limit }] of receipt.steps.entries()) {
      const { state, waitMs } = receipt.readings[i] as Reading
      const { blockLeftMs: forMs, banned } = state as Standing
      const began = op === 'strike' && waitMs === 0 && forMs > 0
      if (began) audience.emit(banned ? 'banned' : 'blocked', { ...event, limit: limit?.name, forMs })
    }
    return
  }

  if (!audience.wants('near-limit') && !audience.wants('shadow-refused')) return
  for (const { name, reading, index, ...line } of linesOf(receipt)) {
    if (line.receipt !== receipt || reading.budget.lifted) continue
    const { op, amount } = receipt.steps[index] as Step
    if (op === 'shadow') {
      if (reading.waitMs > 0) audience.emit('shadow-refused', { ...event, limit: name, retryAfterMs: reading.waitMs })
    } else if (hasCrossed(reading, amount, nearLimit)) {
      audience.emit('near-limit', { ...event, limit: name, status: statusOf(name, reading) })
    }
  }
}

function hasCrossed({ budget, state }: Reading, amount: number, share: number): boolean {
  const size = budget.capacity + grantedOf(state)
  const used = size - budget.meter.remaining(state, budget)
  return used / size >= share && (used - amount) / size < share
}
