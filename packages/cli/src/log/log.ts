import { clipped } from '../format.ts'
import { Failure, reasonOf } from '../terminal.ts'
import { readCommon } from './common-format.ts'
import { JsonReader } from './json-format.ts'
import { linesOf, MAX_LINE_BYTES, type Overlong } from './lines.ts'
import type { LoggedRequest, NamedFields, Reading } from './request.ts'

export interface BadLine {
  readonly file: string
  readonly line: number
  readonly reason: string
  /** How the line starts. */
  readonly text: string
}

export const MAX_BAD_LINES = 5
const FORMATS = [
  'A log is UTF-8 text, gzipped or not, in one of these formats:',
  '  the common or combined format of nginx and Apache',
  "  JSON lines from Fastify's logger or pino-http",
  '  other JSON lines, with --time-field, --ip-field, --method-field and --url-field to name their fields',
]

const badLineText = ({ file, line, reason, text }: BadLine): string => `${file}:${line} ${reason}: ${text}`

/** One log file as it is being read. */
export class Log {
  readonly name: string
  lines = 0
  requests = 0
  unreadable = 0
  /** JSON lines that are not requests. */
  other = 0
  /** Requests too far out of order to be put in their place. */
  late = 0
  readonly badLines: BadLine[] = []
  /** Every request still to come is at this time or later. */
  horizon: number = -Infinity
  readonly #batches: AsyncGenerator<(string | Overlong)[]>
  readonly #fields: NamedFields
  readonly #json: JsonReader
  readonly #reorderMs: number
  #previousAt = -Infinity

  constructor(name: string, input: AsyncIterable<Buffer>, fields: NamedFields, reorderMs: number) {
    this.name = name
    this.#batches = linesOf(input)
    this.#fields = fields
    this.#json = new JsonReader(fields, reorderMs)
    this.#reorderMs = reorderMs
  }

  /** Adds the next requests to `into`. At the end of the log, the horizon becomes `Infinity`. */
  async read(into: LoggedRequest[]): Promise<void> {
    const batch = await this.#batches.next().catch((error) => {
      const fault = String(error?.code).startsWith('Z_') ? 'its gzip data is cut short or damaged' : reasonOf(error)
      throw new Failure(`Cannot read ${this.name}: ${fault}.`)
    })
    if (batch.done) return this.#end()
    for (const line of batch.value) {
      this.lines++
      const reading = this.#parse(line)
      if (typeof reading === 'string') this.#reject(reading, typeof line === 'string' ? line : line.start)
      else if (reading) this.#accept(reading, into)
    }
  }

  #parse(line: string | Overlong): Reading {
    if (typeof line !== 'string') return `is longer than ${MAX_LINE_BYTES / 1024} KiB`
    // This also takes off a carriage return and a byte order mark.
    const text = line.trim()
    if (text === '') return undefined
    // Otherwise a file of such lines would pass for its first request.
    if (text.includes('\r')) return 'ends in a carriage return with no line feed'
    if (text[0] !== '{') return readCommon(text, this.#fields)
    const reading = this.#json.read(text)
    if (reading === undefined) this.other++
    return reading
  }

  #accept(request: LoggedRequest, into: LoggedRequest[]): void {
    if (request.at < this.horizon) this.late++
    else {
      this.requests++
      into.push(request)
    }
    // Two lines in a row must agree, or one wrong date would make every line after it late.
    this.horizon = Math.max(this.horizon, Math.min(request.at, this.#previousAt) - this.#reorderMs)
    this.#previousAt = request.at
  }

  #reject(reason: string, text: string): void {
    if (this.unreadable++ >= MAX_BAD_LINES) return
    this.badLines.push({ file: this.name, line: this.lines, reason, text: clipped(text.trim(), 100) })
  }

  #end(): void {
    this.horizon = Infinity
    // An empty file among others is only a quiet day's log.
    if (this.requests === 0 && this.unreadable + this.other > 0) throw nothingToReplay(this.name, this.badLines)
    if (this.late > this.requests) {
      throw new Failure(`${this.name} is not in order of time. Sort it oldest first, or pass a longer --reorder.`)
    }
  }
}

export function nothingToReplay(name: string, badLines: readonly BadLine[]): Failure {
  const examples = badLines.map((line) => `  ${badLineText(line)}`)
  return new Failure(`No line of ${name} is a readable request.`, ...examples, ...FORMATS)
}
