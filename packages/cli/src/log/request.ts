import { isIP, isIPv4 } from 'node:net'

/** One request of a log. */
export interface LoggedRequest {
  /** When it arrived, in epoch milliseconds. */
  readonly at: number
  readonly caller: LoggedCaller
  readonly method: string
  readonly url: string
  status: number | undefined
  durationMs: number | undefined
  /** The header as the app got it, in logs that the app wrote. */
  readonly forwardedFor: string | undefined
  /** The request's headers, or the text at the end of a common-format line that has some of them. */
  readonly headers: Readonly<Record<string, unknown>> | string
}

export type LoggedCaller = { readonly [Field in 'ip' | 'id' | 'tier' | 'org']?: string | undefined }

/** A request; or why the line cannot be read; or nothing, for a line that is about something else. */
export type Reading = LoggedRequest | string | undefined

export const ROLES = ['ip', 'id', 'tier', 'org', 'time', 'method', 'url', 'status', 'duration'] as const
export type Role = (typeof ROLES)[number]

type Getter = (record: unknown) => unknown

/** Reads `a.b.c` as nested objects, or as one key with dots in it. */
function getterOf(name: string): Getter {
  const keys = name.split('.')
  const step = (value: unknown, key: string): unknown =>
    typeof value === 'object' && value !== null ? (value as Record<string, unknown>)[key] : undefined
  return keys.length === 1
    ? (record) => step(record, name)
    : (record) => keys.reduce(step, record) ?? step(record, name)
}

/** Logs write `-` for a value that is not there. */
export function textOf(value: unknown): string | undefined {
  if (typeof value === 'number') return String(value)
  return typeof value === 'string' && value !== '' && value !== '-' ? value : undefined
}

/** The fields that flags name. It remembers which were ever found, so that a misspelt name does not pass unseen. */
export class NamedFields {
  readonly names: Readonly<Partial<Record<Role, string>>>
  readonly #getters: Partial<Record<Role, Getter>> = {}
  readonly #unseen = new Set<Role>()

  constructor(names: Partial<Record<Role, string>> = {}) {
    this.names = names
    for (const role of ROLES) {
      const name = names[role]
      if (name === undefined) continue
      this.#getters[role] = getterOf(name)
      this.#unseen.add(role)
    }
  }

  get unseen(): Role[] {
    return [...this.#unseen]
  }

  get namesCaller(): boolean {
    const { ip, id, tier, org } = this.names
    return (ip ?? id ?? tier ?? org) !== undefined
  }

  read(record: unknown, role: Role): unknown {
    const value = this.#getters[role]?.(record)
    if (value !== undefined && this.#unseen.size > 0 && textOf(value) !== undefined) this.#unseen.delete(role)
    return value
  }

  /** `peer` is the address that the format itself has. It stands in where the named field is empty. */
  callerOf(record: unknown, peer: string | undefined): LoggedCaller | undefined {
    const text = (role: Role): string | undefined => textOf(this.read(record, role))
    const ip = addressIn(text('ip')) ?? addressIn(peer)
    const id = text('id')
    return ip === undefined && id === undefined ? undefined : { ip, id, tier: text('tier'), org: text('org') }
  }
}

/** An address without its port. Of a list it is the last, the only one that the client could not have made up. */
export function addressIn(text: string | undefined): string | undefined {
  if (text === undefined || isIPv4(text)) return text
  const last = text.slice(text.lastIndexOf(',') + 1).trim()
  const [, bracketed, withPort] = /^(?:\[(.*)\](?::\d+)?|([\d.]+):\d+)$/.exec(last) ?? []
  const host = bracketed ?? withPort ?? last
  return isIP(host) ? host : undefined
}

/** nginx writes 499 where the client left first. There was no response, as with any number that is no status. */
export function statusOf(value: unknown): number | undefined {
  const status = typeof value === 'number' ? value : Number(textOf(value))
  return status >= 100 && status <= 599 && status !== 499 ? status : undefined
}

export const NO_ADDRESS = 'has no IP address'
export const NO_TIME = 'has no readable time'
