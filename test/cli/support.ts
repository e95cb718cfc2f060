import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import { afterAll, expect } from 'vitest'
import { run } from '../../packages/cli/src/program.ts'
import { START } from '../support/clock.ts'

export const folder = mkdtempSync(join(tmpdir(), 'headgate-cli-'))
afterAll(() => rmSync(folder, { recursive: true, force: true }))

let serial = 0

/** Writes a file whose name ends in `ending`, and returns its path. */
export function file(ending: string, content: string | Buffer): string {
  const path = join(folder, `${serial++}${ending}`)
  writeFileSync(path, content)
  return path
}

export const configFile = (config: unknown) => file('.json', JSON.stringify(config))
export const logFile = (lines: string[]) => file('.log', `${lines.join('\n')}\n`)

/** Runs the command in this process. */
export async function headgate(args: string[], { stdin = [] as Iterable<Buffer>, isTTY = false } = {}) {
  const result = { status: -1, stdout: '', stderr: '' }
  result.status = await run(args, {
    stdin: Object.assign(Readable.from(stdin), { isTTY }),
    stdout: { write: (text) => (result.stdout += text) },
    stderr: { write: (text) => (result.stderr += text), isTTY },
  })
  return result
}

/** What a command that must fail says. */
export async function failure(...args: string[]) {
  const { status, stdout, stderr } = await headgate(args)
  expect({ status, stdout }).toEqual({ status: 1, stdout: '' })
  return stderr
}

export async function json(...args: string[]) {
  const { status, stdout, stderr } = await headgate([...args, '--json'])
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' })
  return JSON.parse(stdout)
}

export const replay = (config: unknown, lines: string[], ...flags: string[]) =>
  json('replay', configFile(config), logFile(lines), ...flags)

/** A line in the combined format, `second` seconds after noon. */
export function combined(second: number, { ip = '203.0.113.7', request = 'GET /', status = 200, user = '-' } = {}) {
  const [, day, month, year, time] = new Date(START + second * 1000).toUTCString().split(' ')
  return `${ip} - ${user} [${day}/${month}/${year}:${time} +0000] "${request} HTTP/1.1" ${status} 12 "-" "curl/8.5.0"`
}

export const jsonLine = (ms: number, fields = {}) =>
  JSON.stringify({ time: START + ms, ip: '203.0.113.7', method: 'GET', url: '/', ...fields })

/** Sets a report's file names aside, so that two replays can be compared. */
export const findings = ({ config: _config, logs: _logs, ...rest }: Record<string, unknown>) => rest
