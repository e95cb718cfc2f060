import type { Store, StoreEvent } from '../store/store.ts'
import { Audience, describe, type Listeners } from './events.ts'

interface Users {
  /** The limiters that were given the store. It closes with the last of them. */
  readonly owners: Set<object>
  readonly listeners: Set<Listeners>
  readonly unwatch: () => void
}

const usersByStore = new WeakMap<Store, Users>()

/** Passes the store's news to `audience`. However many limiters share a store, its news is logged once. */
export function joinStore(store: Store, audience: Audience, owner?: object): void {
  let users = usersByStore.get(store)
  if (!users) {
    const listeners = new Set<Listeners>()
    const unwatch = store.watch((event) => pass(store, event, new Audience(listeners)))
    users = { owners: new Set(), listeners, unwatch }
    usersByStore.set(store, users)
  }
  if (owner) users.owners.add(owner)
  for (const member of audience.members) users.listeners.add(member)
}

export async function leaveStore(store: Store, listeners: Listeners, owner: object): Promise<void> {
  const users = usersByStore.get(store)
  if (!users?.owners.delete(owner)) return
  users.listeners.delete(listeners)
  if (users.owners.size > 0) return
  usersByStore.delete(store)
  users.unwatch()
  await store.close()
}

function pass({ description: store }: Store, event: StoreEvent, audience: Audience): void {
  if (event.type === 'warning') audience.warn(event.code, event.message)
  else if (event.type === 'store-down') {
    const message = `${store} is not answering (${describe(event.error)}). Following onStoreError until it does.`
    audience.announce('store-down', { store, error: event.error }, 'STORE_DOWN', message)
  } else audience.announce('store-up', { store }, 'STORE_UP', `${store} is answering again.`)
}
