import type { Entry, Observer, Reading } from '@headgate/core/internal'
import type { Place } from './layout.ts'

/** Entries that Redis applies as one, and so on a Cluster all in one slot. */
export interface Call {
  readonly entries: readonly Entry[]
  readonly places: readonly Place[]
  /** 0 unless on a Cluster. */
  readonly slot: number
  /** The time of the call on the user's `clock`, if there is one. */
  readonly now: number | undefined
  readonly observe: Observer
  readonly resolve: (readings: Reading[]) => void
  readonly reject: (error: unknown) => void
}

/** A longer call is cut up where it can be, and ends its batch, so that Redis is never busy with one for long. */
export const ENTRIES_PER_CALL = 64

/** Whether the entry is part of a decision, and so depends on the others in its call. */
export const isConditional = ({ op }: Entry): boolean => op === 'take' || op === 'check' || op === 'shadow'

export const groupOf = ({ places }: Call): number => (places[0] as Place).group
