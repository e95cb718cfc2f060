import { addressIn, type NamedFields, NO_ADDRESS, NO_TIME, type Reading, statusOf, textOf } from './request.ts'
import { readTime } from './time.ts'

/** `[host:port] address ident user [time] "request" status`, and then whatever the format adds. */
const LINE = /^(?:[\w.-]+:\d+ (?!- ))?(\S+) \S+ (.*?) \[([^[\]"]{20,40})\] "([^"\\]*(?:\\.[^"\\]*)*)" (\d{3}|-)(?= |$)/
const REQUEST = /^([A-Z][A-Z-]{1,19}) +([^ ]+)(?: +HTTP\/[\d.]+)?$/
const QUOTED = /"([^"\\]*(?:\\.[^"\\]*)*)"/g

/** Undoes the escapes of nginx and Apache. Bytes beyond ASCII become percent escapes, which routes understand. */
function unescaped(text: string): string {
  if (!text.includes('\\')) return text
  return text.replace(/\\(?:x([\da-f]{2})|(["\\]))/gi, (_, hex: string | undefined, character: string) => {
    if (hex === undefined) return character
    const byte = Number.parseInt(hex, 16)
    return byte < 0x80 ? String.fromCharCode(byte) : `%${hex}`
  })
}

/** The method and target of `GET /path HTTP/1.1`. */
export function requestLine(text: string): [method: string, url: string] | undefined {
  const match = REQUEST.exec(text)
  return match ? [match[1] as string, unescaped(match[2] as string)] : undefined
}

/** The combined format ends with two headers, and nginx's packaged `main` format with a third. */
export function trailingHeaders(rest: string): Record<string, string | undefined> {
  const [referer, agent, forwardedFor] = [...rest.matchAll(QUOTED)].map(([, text = '']) => textOf(unescaped(text)))
  return { referer, 'user-agent': agent, 'x-forwarded-for': forwardedFor }
}

/** What flags can name, under the names of nginx's variables. */
function variablesOf(address: string, user: string | undefined, rest: string): Record<string, unknown> {
  const headers = trailingHeaders(rest)
  return {
    remote_addr: address,
    remote_user: user === '""' ? undefined : user,
    http_referer: headers.referer,
    http_user_agent: headers['user-agent'],
    http_x_forwarded_for: headers['x-forwarded-for'],
  }
}

/** Reads a line in the common or combined format. */
export function readCommon(line: string, fields: NamedFields): Reading {
  const match = LINE.exec(line)
  if (!match) return 'is not in a known format'
  const [head, address = '', user, time, request = '', status] = match
  const at = readTime(time)
  if (at === undefined) return NO_TIME
  const target = requestLine(request)
  if (!target) return 'has no method and path'

  const rest = line.slice(head.length)
  const caller = fields.namesCaller
    ? fields.callerOf(variablesOf(address, user, rest), address)
    : { ip: addressIn(address), id: undefined }
  if (!caller || (caller.ip ?? caller.id) === undefined) return NO_ADDRESS
  const [method, url] = target
  return {
    at,
    caller,
    method,
    url,
    status: statusOf(status),
    durationMs: undefined,
    forwardedFor: undefined,
    headers: rest,
  }
}
