import type { HeaderFormat } from '../config/types.ts'
import { seconds, type Told } from './told.ts'

/** The headers of one of the IETF's drafts. One that is empty is not to be sent. */
export function ietfHeaders(format: HeaderFormat, tightest: Told, all: readonly Told[]): Record<string, string> {
  if (format === 'draft-8') {
    const states = all.map((told) => `${quoted(told.line.name)};r=${told.remaining};t=${seconds(told.waitMs)}`)
    return { RateLimit: states.join(', '), 'RateLimit-Policy': all.map(namedPolicy).join(', ') }
  }
  const [limit, remaining, reset] = [`${tightest.limit}`, `${tightest.remaining}`, `${seconds(tightest.waitMs)}`]
  const policy = { 'RateLimit-Policy': numberedPolicies(all, tightest) }
  if (format === 'draft-7') return { RateLimit: `limit=${limit}, remaining=${remaining}, reset=${reset}`, ...policy }
  return { 'RateLimit-Limit': limit, 'RateLimit-Remaining': remaining, 'RateLimit-Reset': reset, ...policy }
}

/** A structured-field string holds printable ASCII, so anything else in a name, and `%` itself, is percent-encoded. */
function quoted(name: string): string {
  const printable = name.toWellFormed().replace(/[^ -~]+|%/g, encodeURIComponent)
  return `"${printable.replace(/["\\]/g, '\\$&')}"`
}

const isSlots = ({ line }: Told): boolean => line.limit.spec.algorithm === 'concurrency'
const windowOf = ({ line }: Told): string => `w=${seconds(line.reading.budget.windowMs)}`

function namedPolicy(told: Told): string {
  return `${quoted(told.line.name)};q=${told.limit};${isSlots(told) ? 'qu="concurrent-requests"' : windowOf(told)}`
}

/** Drafts 6 and 7 know a policy by its count, so no two may have the same; and each needs a window. */
function numberedPolicies(all: readonly Told[], tightest: Told): string {
  const byCount = new Map<number, Told>()
  for (const told of all)
    if (!isSlots(told) && (told.line === tightest.line || !byCount.has(told.limit))) byCount.set(told.limit, told)
  return [...byCount.values()].map((told) => `${told.limit};${windowOf(told)}`).join(', ')
}
