import calculateSlot from 'cluster-key-slot'
import { type Cluster, Redis } from 'ioredis'
import { SCRIPT, SCRIPT_SHA } from './script.ts'

export type Client = Redis | Cluster

/** ioredis has a Buffer variant of every command, but types only some. */
interface Scripting<Result> {
  evalshaBuffer(sha: string, keyCount: number, keys: string[], argument: Buffer): Result
  evalBuffer(script: string, keyCount: number, keys: string[], argument: Buffer): Result
}

const MAX_RECONNECT_MS = 500
/** A connection that says nothing for this long is replaced, in case its other end is gone without a word. */
const MIN_SILENCE_MS = 2000

/** An ioredis client: the user's, which is only ever sent commands, or our own, made from a URL when first needed. */
export class Connection {
  readonly description: string
  readonly isCluster: boolean
  /** Why our own client is not connected. The user's tells its own listeners. */
  lastError: unknown
  readonly #connect: (() => Client) | undefined
  #client: Client | undefined

  constructor(source: Client | URL, timeoutMs: number) {
    if (source instanceof URL) {
      this.#connect = () => this.#ownClient(source.href, timeoutMs)
      this.description = `Redis at ${source.host}${source.pathname.replace(/^\/0?$/, '')}`
    } else {
      this.#client = source
      this.description = describe(source)
    }
    this.isCluster = this.#client?.isCluster === true
  }

  /** A command sent at any other time would sit in ioredis's queue, where nothing can withdraw it. */
  get ready(): boolean {
    const client = this.#client
    // The user's `lazyConnect` client connects on its first command, and this would have been it.
    if (client?.status === 'wait') client.connect().catch(() => {})
    return client?.status === 'ready'
  }

  /** Whether it has stopped trying to connect. */
  get ended(): boolean {
    return !this.#client || this.#client.status === 'end'
  }

  open(): void {
    this.#client ??= this.#connect?.()
  }

  close(): void {
    if (!this.#connect) return
    this.#client?.disconnect()
    this.#client = undefined
  }

  slotOf(key: string): number {
    return calculateSlot((this.#client?.options.keyPrefix ?? '') + key)
  }

  /** The address of the Cluster node that has the slot, as far as the client knows. */
  nodeOf(slot: number): string | undefined {
    return (this.#client as Cluster).slots[slot]?.[0]
  }

  /** A Cluster client hears of a failover only from a node that answers, which a frozen one does not. */
  lookForFailover(): void {
    if (this.isCluster) (this.#client as Cluster).refreshSlotsCache()
  }

  run(keys: string[], argument: Buffer): Promise<Buffer> {
    return this.#send('evalshaBuffer', SCRIPT_SHA, keys.length, keys, argument).catch((error) => {
      if (!String(error?.message).startsWith('NOSCRIPT')) throw error
      return this.#send('evalBuffer', SCRIPT, keys.length, keys, argument)
    })
  }

  /** For keys that would expire anyway. */
  async discard(key: string): Promise<void> {
    if (this.ready) await this.#client?.del(key).catch(() => {})
  }

  #send(command: keyof Scripting<unknown>, ...args: [string, number, string[], Buffer]): Promise<Buffer> {
    const client = this.#client
    if (!client) return Promise.reject(new Error('The store is closed.'))
    if (!this.isCluster || !client.options.enableAutoPipelining) {
      return (client as unknown as Scripting<Promise<Buffer>>)[command](...args)
    }
    // Auto-pipelining in ioredis 5 routes a script by its hash, not by its keys. A pipeline of our own is left alone.
    const pipeline = client.pipeline()
    ;(pipeline as unknown as Scripting<unknown>)[command](...args)
    return pipeline.exec().then((results) => {
      const [error, reply] = results?.[0] ?? []
      if (error) throw error
      return reply as Buffer
    })
  }

  #ownClient(url: string, timeoutMs: number): Client {
    const silenceMs = Math.max(MIN_SILENCE_MS, timeoutMs)
    const client = new Redis(url, {
      retryStrategy: (attempt) => Math.min(attempt * 50, MAX_RECONNECT_MS),
      connectTimeout: silenceMs,
      socketTimeout: silenceMs,
      disconnectTimeout: 0,
      // After a failover behind one host name, only a new connection finds the new primary.
      reconnectOnError: ({ message }) => message.includes('READONLY'),
    })
    client.on('error', (error) => (this.lastError = error))
    client.on('ready', () => (this.lastError = undefined))
    return client
  }
}

function describe(client: Client): string {
  if (client.isCluster) return 'Redis Cluster'
  const { sentinels, name, path, host, port, db } = (client as Redis).options
  return sentinels ? `Redis "${name}" through Sentinel` : `Redis at ${path ?? `${host}:${port}`}${db ? `/${db}` : ''}`
}
