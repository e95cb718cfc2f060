import { parse } from 'node:querystring'
import { trailingHeaders } from '../log/common-format.ts'
import type { LoggedRequest } from '../log/request.ts'

/** What a config's callbacks get as the request: the parts that a log has, under the frameworks' names. */
export class StandIn {
  readonly method: string
  readonly url: string
  readonly ip: string | undefined
  readonly #headers: LoggedRequest['headers']

  constructor({ method, url, caller, headers }: LoggedRequest) {
    this.method = method
    this.url = url
    this.ip = caller.ip
    this.#headers = headers
  }

  get originalUrl(): string {
    return this.url
  }

  get path(): string {
    return this.url.replace(/\?.*/s, '')
  }

  get query(): Record<string, unknown> {
    return parse(this.url.slice(this.path.length + 1))
  }

  get headers(): Readonly<Record<string, unknown>> {
    return typeof this.#headers === 'string' ? trailingHeaders(this.#headers) : this.#headers
  }

  get(name: string): unknown {
    return this.headers[name.toLowerCase()]
  }
}
