import { METHODS } from 'node:http'
import { unescape as decodeEscapes } from 'node:querystring'
import { PathError, parse, pathToRegexp } from 'path-to-regexp'
import { show } from '../errors.ts'
import { complain } from './fields.ts'

/** A folded literal, or a parameter. */
export type Segment = string | Parameter

export interface Parameter {
  /** The folded text before, between and after the parameters of a segment such as `:name.json`. */
  readonly shape?: readonly string[] | undefined
}

/** A route key: `[METHOD ]/path`. */
export interface Pattern {
  readonly label: string
  readonly method: string | undefined
  readonly segments: readonly Segment[]
  /** Whether it ends in `*`. */
  readonly open: boolean
  /** Matches the path only as it is written. */
  readonly exact: RegExp
}

const MAX_KEY_LENGTH = 500
const HINT = 'Write "[METHOD ]/path", with ":param" and a final "*", such as "GET /users/:id".'

/** What is left of a segment once the differences that some router ignores are taken out. */
export function fold(segment: string): string {
  return (segment.includes('%') ? decodeEscapes(segment) : segment).toLowerCase()
}

export function parsePattern(key: string): Pattern {
  const fail = (fault: string): never => complain(`${show(key)} ${fault}. ${HINT}`)
  if (key.length > MAX_KEY_LENGTH) fail(`is longer than ${MAX_KEY_LENGTH} characters`)
  const [, word, written] = /^(?:([\w*-]+)\s+)?(\/\S*|\*)$/.exec(key.trim()) ?? []
  if (written === undefined) return fail('is not a route')
  const method = word === undefined || /^(all|\*)$/i.test(word) ? undefined : word.toUpperCase()
  if (method && !METHODS.includes(method)) fail(`has an unknown method ${show(word)}`)

  const path = written === '*' ? '/*' : written
  const fixed = path.replace(/\/\*\w*$/, '/')
  const open = fixed !== path
  if (/(?<!\\)[*{}#]/.test(fixed)) fail('has "*" before its last segment, or braces, or "#"')
  try {
    const encodePath = (literal: string): string => literal.toWellFormed().replace(/[^!-~]+/g, encodeURI)
    return {
      label: method ? `${method} ${path}` : path,
      method,
      segments: fixed.split('/').filter(Boolean).map(parseSegment),
      open,
      exact: pathToRegexp(open ? `${fixed}{*rest}` : fixed, { sensitive: true, trailing: false, encodePath }).regexp,
    }
  } catch (error) {
    if (!(error instanceof PathError)) throw error
    return fail(`cannot be read (${error.message.replace(/ at index.*/s, '')})`)
  }
}

function parseSegment(segment: string): Segment {
  const shape = ['']
  for (const token of parse(segment).tokens) {
    if (token.type === 'text') shape[shape.length - 1] += fold(token.value)
    else shape.push('')
  }
  if (shape.length === 1) return shape[0] as string
  return shape.some(Boolean) ? { shape } : {}
}

/** Routers differ on what a parameter may hold, such as an escaped slash or nothing, so here it may hold anything. */
export function fits({ shape }: Parameter, segment: string): boolean {
  if (!shape) return true
  const [first, last] = [shape[0] as string, shape.at(-1) as string]
  if (!segment.startsWith(first) || !segment.endsWith(last)) return false
  let end = first.length
  for (const between of shape.slice(1, -1)) {
    const start = segment.indexOf(between, end)
    if (start === -1) return false
    end = start + between.length
  }
  return end + last.length <= segment.length
}

function rankAt({ segments, open }: Pattern, index: number): number {
  const segment = segments[index]
  if (segment === undefined) return open ? 0 : 1
  return typeof segment === 'string' ? 4 : segment.shape ? 3 : 2
}

/** HEAD is narrower than GET, which covers it. */
const methodRank = ({ method }: Pattern): number => (method === undefined ? 0 : method === 'HEAD' ? 2 : 1)

/** Sorts the most general first. */
export function bySpecificity(a: Pattern, b: Pattern): number {
  for (let i = 0; i <= Math.max(a.segments.length, b.segments.length); i++) {
    const difference = rankAt(a, i) - rankAt(b, i)
    if (difference !== 0) return difference
  }
  return methodRank(a) - methodRank(b)
}

export function coversMethod(pattern: Pattern, method: string | undefined): boolean {
  return pattern.method === undefined || pattern.method === method || (pattern.method === 'GET' && method === 'HEAD')
}

/** Whether some request could match both. */
export function overlap(a: Pattern, b: Pattern): boolean {
  if (!coversMethod(a, b.method) && !coversMethod(b, a.method)) return false
  const [short, long] = a.segments.length <= b.segments.length ? [a, b] : [b, a]
  if (short.segments.length < long.segments.length && !short.open) return false
  return short.segments.every((one, i) => {
    const other = long.segments[i] as Segment
    if (typeof one === 'string') return typeof other === 'string' ? one === other : fits(other, one)
    return typeof other !== 'string' || fits(one, other)
  })
}
