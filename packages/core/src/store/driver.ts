import { resize } from '../meters/budget.ts'
import { grant } from '../meters/fixed-window.ts'
import { blank } from '../meters/meter.ts'
import { ban } from '../meters/penalty.ts'
import type { Draft, Ledger } from './ledger.ts'
import { type Entry, type Reading, refuses, spends } from './store.ts'

/** Applies one batch to a ledger: judges every entry first, and spends second. The Lua driver is its twin. */
export function applyTo(ledger: Ledger, entries: readonly Entry[]): Reading[] {
  const drafts = new Array<Draft>(entries.length)
  let admitted = true
  ledger.begin()

  for (let i = 0; i < entries.length; i++) {
    const entry = entries[i] as Entry
    const draft = ledger.read(entry)
    drafts[i] = draft
    if (entry.op === 'take' || entry.op === 'check' || entry.op === 'shadow') judge(entry, draft)
    else if (entry.op !== 'read') amend(ledger, entry, draft)

    // Reading a log drops its old entries, and that is a change.
    if (draft.state.log) ledger.write(entry, draft)
    if (refuses(entry, draft)) {
      admitted = false
      ledger.protect(entry, draft)
    }
  }

  for (let i = 0; admitted && i < entries.length; i++) {
    const entry = entries[i] as Entry
    const draft = drafts[i] as Draft
    if (!spends(entry, draft)) continue
    draft.budget.meter.add(draft.state, draft.budget, entry.amount, draft.state.at)
    ledger.write(entry, draft)
  }

  ledger.end()
  return drafts
}

function judge({ amount }: Entry, draft: Draft): void {
  const { budget, state } = draft
  if (amount > 0 && !budget.lifted) draft.waitMs = budget.meter.waitMs(state, budget, amount)
}

/** The operations that do not depend on the rest of the batch. */
function amend(ledger: Ledger, entry: Entry, draft: Draft): void {
  const { op, amount, at = 0, forMs = 0 } = entry
  const { budget, state } = draft
  const { meter } = budget
  switch (op) {
    case 'charge':
      meter.add(state, budget, amount, at)
      break
    case 'refund':
      meter.remove(state, budget, amount, at)
      break
    case 'strike':
      // Judged first, so that the caller can tell a block that this strike began from one already running.
      judge(entry, draft)
      meter.add(state, budget, amount, state.at)
      break
    case 'reset':
      if (meter.clear) meter.clear(state)
      else draft.state = blank(meter, state.at)
      break
    case 'grant':
      grant(state, amount)
      break
    case 'override':
      ledger.override(entry, amount, forMs)
      draft.budget = forMs > 0 ? resize(entry.budget, amount) : entry.budget
      break
    case 'ban':
      ban(state, forMs)
      break
  }
  ledger.write(entry, draft)
}
