import { memoryStore, type Store } from '@headgate/core'

export interface StoreUnderTest {
  name: string
  /** A store with no counters in it. Call it inside a test. */
  create(clock: () => number): Store
}

/** Every kind of store. In one process they all give the same answers. */
export const stores: StoreUnderTest[] = [{ name: 'memory', create: (clock) => memoryStore({ clock }) }]
