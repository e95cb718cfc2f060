import type { Key, SubjectKind } from './store.ts'

/** A value per budget and kind of subject, found without building a string. */
export class BudgetMap<T> {
  readonly #byId = new Map<string, Record<SubjectKind, T | undefined>>()
  readonly #create: (key: Key) => T

  constructor(create: (key: Key) => T) {
    this.#create = create
  }

  has(id: string): boolean {
    return this.#byId.has(id)
  }

  of(key: Key): T {
    let byKind = this.#byId.get(key.budget.id)
    if (!byKind) {
      byKind = { id: undefined, ip: undefined, org: undefined, custom: undefined, all: undefined }
      this.#byId.set(key.budget.id, byKind)
    }
    const known = byKind[key.kind]
    if (known) return known
    const value = this.#create(key)
    byKind[key.kind] = value
    return value
  }
}
