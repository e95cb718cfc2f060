import { requestLine } from './common-format.ts'
import {
  type LoggedRequest,
  type NamedFields,
  NO_ADDRESS,
  NO_TIME,
  type Reading,
  type Role,
  statusOf,
  textOf,
} from './request.ts'
import { readTime } from './time.ts'

type Fields = Readonly<Record<string, unknown>>
type Line = Fields & { readonly req?: Fields | null; readonly res?: Fields | null }

const NO_HEADERS = Object.freeze({})
const FIRST_SWEEP = 1024

/** Reads one log's JSON lines. Fastify writes a request's arrival and its end apart, and this joins them. */
export class JsonReader {
  readonly #fields: NamedFields
  readonly #patienceMs: number
  readonly #unanswered = new Map<string, LoggedRequest>()
  #sweepAt = FIRST_SWEEP

  /** An end that comes more than `patienceMs` after its arrival is too late to be joined to it. */
  constructor(fields: NamedFields, patienceMs: number) {
    this.#fields = fields
    this.#patienceMs = patienceMs
  }

  read(text: string): Reading {
    let line: Line
    try {
      line = JSON.parse(text)
    } catch {
      return 'is not valid JSON'
    }
    const { reqId, req, res } = line
    // pino-http puts the request on whatever a handler logs. Only the last line has the response too.
    const isAside = req?.id !== undefined && !res && this.#fields.names.url === undefined
    if (reqId === undefined) return isAside ? undefined : this.#requestIn(line)

    const key = `${textOf(line.hostname)} ${textOf(line.pid)} ${textOf(reqId)}`
    const arrived = line.msg === 'incoming request' ? undefined : this.#unanswered.get(key)
    if (arrived) {
      if (line.responseTime !== undefined) this.#answer(key, arrived, line)
      return undefined
    }
    // Fastify repeats the request beside an error.
    if (line.err && line.responseTime === undefined) return undefined
    const request = this.#requestIn(line)
    if (typeof request === 'object' && request.status === undefined) this.#await(key, request)
    return request
  }

  #requestIn(line: Line): Reading {
    const { req } = line
    const written = textOf(
      this.#pick(line, 'url', req?.url ?? line.url ?? line.request_uri ?? line.request ?? line.path),
    )
    if (written === undefined) return undefined
    const [word, url] = (written[0] !== '/' && requestLine(written)) || [undefined, written]
    const method = textOf(this.#pick(line, 'method', req?.method ?? line.method ?? line.request_method)) ?? word
    // An app's own messages often have a `url` or a `path`. Every line of nginx's was meant as a request.
    if (method === undefined && line.remote_addr === undefined) return undefined
    if (method === undefined || !/^[a-z-]{2,20}$/i.test(method)) return 'has no method and path'

    const loggedAt = this.#timeOf(line)
    if (loggedAt === undefined) return NO_TIME
    const peer = textOf(req?.remoteAddress ?? line.remote_addr ?? line.remoteAddress ?? line.ip)
    const caller = this.#fields.callerOf(line, peer)
    if (!caller) return NO_ADDRESS

    const durationMs = this.#durationOf(line)
    const headers = req?.headers && typeof req.headers === 'object' ? (req.headers as Fields) : NO_HEADERS
    return {
      // A line that knows how long its request took was written at the end.
      at: loggedAt - (durationMs ?? 0),
      caller,
      method: method.toUpperCase(),
      url,
      status: this.#statusOf(line),
      durationMs,
      forwardedFor: this.#fields.names.ip === undefined ? textOf((headers as Fields)['x-forwarded-for']) : undefined,
      headers,
    }
  }

  #pick(line: Line, role: Role, usual: unknown): unknown {
    return this.#fields.names[role] === undefined ? usual : this.#fields.read(line, role)
  }

  #timeOf(line: Line): number | undefined {
    const usual = line.time ?? line.timestamp ?? line['@timestamp'] ?? line.msec ?? line.time_iso8601 ?? line.time_local
    return readTime(this.#pick(line, 'time', usual))
  }

  #statusOf(line: Line): number | undefined {
    // pino-http reports the default status of a response that was never sent.
    if (line.msg === 'request aborted') return undefined
    return statusOf(this.#pick(line, 'status', line.res?.statusCode ?? line.status ?? line.statusCode))
  }

  #durationOf(line: Line): number | undefined {
    const value = this.#pick(line, 'duration', line.responseTime)
    const ms = typeof value === 'number' ? value : Number(textOf(value))
    return ms >= 0 && ms < 2 ** 31 ? Math.round(ms) : undefined
  }

  #answer(key: string, request: LoggedRequest, line: Line): void {
    this.#unanswered.delete(key)
    if ((this.#timeOf(line) ?? request.at) - request.at > this.#patienceMs) return
    request.status = this.#statusOf(line)
    request.durationMs = this.#durationOf(line)
  }

  #await(key: string, request: LoggedRequest): void {
    this.#unanswered.set(key, request)
    if (this.#unanswered.size < this.#sweepAt) return
    for (const [other, { at }] of this.#unanswered)
      if (request.at - at > this.#patienceMs) this.#unanswered.delete(other)
    this.#sweepAt = Math.max(FIRST_SWEEP, 2 * this.#unanswered.size)
  }
}
