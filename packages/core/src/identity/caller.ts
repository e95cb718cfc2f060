import { invalidArgument, show } from '../errors.ts'

/** Who is calling. Further fields from a `lookup` stay on it, for `by` functions and listeners. */
export interface Caller {
  /** Unset for a caller who is known only by address. */
  readonly id?: string | undefined
  readonly tier?: string | undefined
  readonly org?: string | undefined
  /** Canonical. For IPv6 it is a prefix, such as `2001:db8::/56`. */
  readonly ip?: string | undefined
  readonly [field: string]: unknown
}

interface CallerFields {
  readonly id?: string | number | bigint | null | undefined
  readonly tier?: string | null | undefined
  readonly org?: string | number | bigint | null | undefined
  readonly ip?: string | undefined
}

/** An id, `{ id, tier?, org?, ip? }` or `{ ip }`. A string is always an id. */
export type CallerInput = string | CallerFields | (CallerFields & Readonly<Record<string, unknown>>)

/** An id, an organisation or a tier as text. Databases hand out numbers, and a number names the same caller. */
export function toName(value: unknown, path: string): string | undefined {
  if (typeof value === 'string') return value === '' ? undefined : value
  if (value === undefined || value === null) return undefined
  if (typeof value === 'bigint' || Number.isFinite(value)) return String(value)
  throw invalidArgument(path, `${show(value)} is not text or a number. Convert it with String().`)
}

/** Reads a caller from the user's code. It may have neither an id nor an address. */
export function toCaller(input: unknown, path: string): Caller {
  if (typeof input !== 'object' || input === null) return { id: toName(input, path) }
  const { id, tier, org } = input as CallerFields
  const caller: Record<string, unknown> = { ...input }
  // Read by name as well as copied, since a model class keeps its fields behind getters.
  if (id !== undefined) caller.id = toName(id, `${path}.id`)
  if (tier !== undefined) caller.tier = toName(tier, `${path}.tier`)
  if (org !== undefined) caller.org = toName(org, `${path}.org`)
  return caller
}

/** A copy with these fields set. A spread that adds a field takes V8's slow path. */
export function amended(caller: Caller, fields: Caller): Caller {
  return Object.assign({}, caller, fields)
}

/** The caller that a callback found, if it found one. */
export function toIdentity(found: unknown, path: string): Caller | undefined {
  if (found === false) return undefined
  const caller = toCaller(found, path)
  return caller.id === undefined ? undefined : caller
}
