// Stored data is found by what this file computes: any change here needs a new FORMAT and a migration.
import { hash } from 'node:crypto'
import type { Budget, Key } from '@headgate/core/internal'

const FORMAT = 1
/** Subjects share hashes, since a key of its own would cost a caller more memory than its counters do. */
export const GROUPS = 1024
const BASE64URL = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_'

/** Where one subject's counters are. */
export interface Place {
  /** Also the hash tag of every key that holds something of this subject. */
  readonly group: number
  readonly field: string
}

/** A place for each key. Keys of one subject get the same object. */
export function placesOf(keys: readonly Key[]): Place[] {
  const first = keys[0] as Key
  const firstPlace = placeOf(nameOf(first))
  // Most requests have one subject, and need no map.
  let others: Map<string, Place> | undefined
  return keys.map((key) => {
    if (key.subject === first.subject && key.kind === first.kind) {
      if (key.kind !== 'all' || key.budget.id === first.budget.id) return firstPlace
    }
    const name = nameOf(key)
    others ??= new Map()
    const place = others.get(name) ?? placeOf(name)
    others.set(name, place)
    return place
  })
}

/** Each of everyone's limits is a subject of its own, or one value would hold them all for every app. */
function nameOf({ kind, subject, budget }: Key): string {
  return kind === 'all' ? `all:${budget.id}` : `${kind}:${subject}`
}

function placeOf(name: string): Place {
  const digest = hash('sha256', name, 'base64url')
  const group = BASE64URL.indexOf(digest.charAt(0)) * 16 + (BASE64URL.indexOf(digest.charAt(1)) >> 2)
  return { group, field: digest.slice(2, 16) }
}

const counters = new Map<number, string>()

/** Tells a subject's counters apart. Never 0, since its negative marks an override. */
export function counterIdOf({ id }: Budget): number {
  const counterId = hash('sha256', id, 'buffer').readUInt32BE() || 1
  const other = counters.get(counterId) ?? id
  counters.set(counterId, id)
  // One chance in four billion for any two limits.
  if (other !== id) {
    const message = `The limits ${id} and ${other} have the same id in Redis. Rename one of them.`
    process.emitWarning(message, { type: 'HeadgateWarning', code: 'COUNTER_ID_CLASH' })
  }
  return counterId
}

/** The names of a store's keys. */
export class Layout {
  readonly #hashes: string[]

  constructor(prefix: string) {
    this.#hashes = Array.from({ length: GROUPS }, (_, group) => `${prefix}:${FORMAT}:{${group}}`)
  }

  hash(group: number): string {
    return this.#hashes[group] as string
  }

  log({ group, field }: Place, counterId: number): string {
    return `${this.hash(group)}:log:${field}:${counterId}`
  }

  lane(group: number, name: string): string {
    return `${this.hash(group)}:lane:${name}`
  }
}
