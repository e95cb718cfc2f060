import { correction, type Entry, isAdmitted, type Reading, spends } from '@headgate/core/internal'
import { isConditional } from './call.ts'

/** Applies some of a batch's entries, which are all in one slot. */
type Apply = (entries: Entry[]) => Promise<Reading[]>

/** The most widely shared go last, so that a caller who is over its own limit never holds any of theirs. */
const BREADTH = { id: 0, ip: 1, custom: 1, org: 2, all: 3 }

/**
 * One batch over several Cluster slots, where no script can be atomic. Takes from one slot after another, and gives
 * everything back if one refuses or fails: never too many are admitted, and nothing is left charged.
 */
export async function applyAcrossSlots(
  entries: readonly Entry[],
  parts: readonly Entry[][],
  apply: Apply,
): Promise<Reading[]> {
  const readings = new Map<Entry, Reading>()
  const readingOf = (entry: Entry): Reading => readings.get(entry) as Reading
  const applyPart = async (part: Entry[], sent = part): Promise<void> => {
    for (const [i, reading] of (await apply(sent)).entries()) readings.set(part[i] as Entry, reading)
  }

  if (!entries.some(isConditional)) {
    await allOrFirstError(parts.map((part) => applyPart(part)))
    return entries.map(readingOf)
  }

  const taken: Entry[][] = []
  const giveBack = (): Promise<unknown> =>
    Promise.allSettled(
      taken.map((part) => {
        const spent = part.filter((entry) => spends(entry, readingOf(entry)))
        const refunds = spent.map((entry) => correction(entry, -entry.amount, readingOf(entry).state.at))
        return spent.length > 0 && applyPart(spent, refunds)
      }),
    )

  const breadthOf = (part: Entry[]): number => Math.max(...part.map(({ kind }) => BREADTH[kind]))
  const inOrder = parts.toSorted((a, b) => breadthOf(a) - breadthOf(b))
  for (const [i, part] of inOrder.entries()) {
    await applyPart(part).catch(async (error) => {
      await giveBack()
      throw error
    })
    if (isAdmitted(part, part.map(readingOf))) {
      taken.push(part)
      continue
    }
    // The rest are still asked, since the answer is the longest wait of all.
    const checks = inOrder.slice(i + 1).map((rest) => applyPart(rest, rest.map(asCheck)))
    await allOrFirstError([giveBack(), ...checks])
    break
  }
  return entries.map(readingOf)
}

const asCheck = (entry: Entry): Entry => ({ ...entry, op: 'check' })

/** Unlike `Promise.all`, leaves nothing running when it rejects. */
async function allOrFirstError(promises: Promise<unknown>[]): Promise<void> {
  for (const result of await Promise.allSettled(promises)) if (result.status === 'rejected') throw result.reason
}
