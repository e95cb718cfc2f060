import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import {
  combined,
  configFile,
  failure,
  file,
  findings,
  folder,
  headgate,
  json,
  jsonLine,
  logFile,
  replay,
} from './support.ts'

const config = configFile('3/min')
const lines = Array.from({ length: 200 }, (_, i) => combined(i * 2, { ip: `10.0.0.${i % 3}`, request: 'GET /café' }))
const text = `${lines.join('\n')}\n`
const replayed = async (...logs: string[]) => findings(await json('replay', config, ...logs))
const clean = () => replayed(logFile(lines))

describe('a log gives the same result', () => {
  test.each<[string, string | Buffer]>([
    ['with CRLF', text.replaceAll('\n', '\r\n')],
    ['with a byte order mark', `\uFEFF${text}`],
    ['with blank lines and stray spaces', `\n${lines.join(' \n\n\t\n ')}`],
    ['gzipped', gzipSync(text)],
    ['as two gzip files joined', Buffer.concat([gzipSync(text.slice(0, 999)), gzipSync(text.slice(999))])],
    ['in the common format', text.replaceAll(' "-" "curl/8.5.0"', '')],
    ["in Apache's vhost_combined", lines.map((line) => `shop.example:443 ${line}`).join('\n')],
    ['in another time zone', text.replaceAll(':12:', ':07:').replaceAll('+0000', '-0500')],
  ])('%s', async (_, content) => {
    expect(await replayed(file('.log', content))).toEqual(await clean())
  })

  test.each([
    ['plain', Buffer.from(text)],
    ['gzipped', gzipSync(text)],
  ])('from standard input, %s, a byte at a time', async (_, bytes) => {
    const stdin = [...bytes].map((byte) => Buffer.of(byte))
    const { stdout } = await headgate(['replay', config, '--json'], { stdin })
    expect(findings(JSON.parse(stdout))).toEqual(await clean())
  })

  test('rotated, with the files in any order and one of them empty', async () => {
    const [old, recent] = [file('.gz', gzipSync(lines.slice(0, 90).join('\n'))), logFile(lines.slice(90))]
    expect(await replayed(recent, file('.log', ''), old)).toEqual(await clean())
  })

  test('out of order within a minute, and dealt among servers', async () => {
    const expected = await clean()
    const fates = fc.array(fc.record({ delayS: fc.nat(59), server: fc.nat(2) }), { minLength: 200, maxLength: 200 })
    const property = fc.asyncProperty(fates, async (drawn) => {
      const written = drawn.map(({ delayS, server }, i) => ({ line: lines[i], at: i * 2 + delayS, server }))
      written.sort((a, b) => a.at - b.at)
      const [piped, ...saved] = [0, 1, 2].map((n) =>
        written.filter(({ server }) => server === n).map(({ line }) => line),
      )
      const stdin = piped.map((line) => Buffer.from(`${line}\n`))
      const { stdout } = await headgate(['replay', config, '-', ...saved.map(logFile), '--json'], { stdin })
      expect(findings(JSON.parse(stdout))).toEqual(expected)
    })
    await fc.assert(property, { seed: 6, numRuns: 15 })
  })
})

describe('order', () => {
  test('a line far behind is left out and reported, unless --reorder reaches it', async () => {
    const log = [...lines, combined(5)]
    expect(await replay('3/min', log)).toMatchObject({
      requests: 200,
      late: 1,
      notes: [expect.stringContaining('--reorder')],
    })
    expect(await replay('3/min', log, '--reorder', '10min')).toMatchObject({ requests: 201, late: 0 })
  })

  test('one line far ahead costs no other line', async () => {
    expect(await replay('3/min', lines.toSpliced(5, 0, combined(1e8)))).toMatchObject({ requests: 201, late: 0 })
  })

  test('newest first is an error', async () => {
    expect(await failure('replay', config, logFile(lines.toReversed()))).toMatch(/not in order of time.*--reorder/)
  })
})

describe('JSON lines', () => {
  test.each([
    1894622400,
    1894622400000,
    1894622400000000,
    1894622400e9,
    '1894622400.000',
    '2030-01-14T13:00:00+01:00',
    '2030-01-14 12:00:00,000',
    '14/Jan/2030:12:00:00 +0000',
  ])('read the time %s', async (time) => {
    expect((await replay('1/s', [jsonLine(0, { time })])).from).toBe('2030-01-14T12:00:00.000Z')
  })

  test.each(['01/02/2030 12:00', '2030-02-31T12:00:00Z', 12, null])('do not guess at the time %s', async (time) => {
    const { unreadableLines } = await replay('1/s', [jsonLine(0), jsonLine(0, { time })])
    expect(unreadableLines).toMatchObject([{ line: 2, reason: 'has no readable time' }])
  })

  test('take every field from flags', async () => {
    const line = (t: number) =>
      JSON.stringify({ t, c: { a: '[2001:db8::1]:80', m: 'post', u: '/login' }, s: '200', d: '2000' })
    const flags = Object.entries({ time: 't', ip: 'c.a', method: 'c.m', url: 'c.u', status: 's', duration: 'd' })
    const report = await replay(
      { routes: { 'POST /login': { rate: '1/min', count: 'failures' } } },
      [1894622402, 1894622403, 1894622404].map(line),
      ...flags.flatMap(([role, name]) => [`--${role}-field`, name]),
    )
    expect(report).toMatchObject({ refused: 1, from: '2030-01-14T12:00:00.000Z' })
  })

  test("join Fastify's lines within each process", async () => {
    const line = (pid: number, fields: object) =>
      JSON.stringify({ time: 1894622400000, pid, reqId: 'req-1', ...fields })
    const arrival = (pid: number) =>
      line(pid, { req: { method: 'GET', url: `/p${pid}`, remoteAddress: '::1' }, msg: 'incoming request' })
    const end = (pid: number, statusCode: number) => line(pid, { res: { statusCode }, responseTime: 0.2 })
    const { routes } = await replay('9/s', [arrival(1), arrival(2), end(1, 404), end(2, 200)])
    expect(routes.map(({ route }) => route)).toEqual(['(not found)', 'GET /p2'])
  })
})

describe('bad input', () => {
  test('unreadable lines are counted, and the first five shown with their numbers', async () => {
    const bad = [
      'junk',
      '{"cut',
      combined(0, { ip: 'host.example' }),
      combined(0).replace('Jan', 'Jam'),
      combined(0, { request: '-' }),
    ]
    const report = await replay('1/s', [combined(0), '', ...bad, 'more', 'and more'])
    expect(report).toMatchObject({ requests: 1, unreadable: 7 })
    expect(report.unreadableLines.map(({ line, reason }) => `${line} ${reason}`)).toEqual([
      '3 is not in a known format',
      '4 is not valid JSON',
      '5 has no IP address',
      '6 has no readable time',
      '7 has no method and path',
    ])
  })

  test.each([
    ['prose', 'Dear diary\n'],
    ['nothing', ''],
    ['lines that end in a bare carriage return', lines.join('\r')],
    ['JSON of another kind', '{"msg":"hello"}\n'],
    ['UTF-16', Buffer.from(`\uFEFF${text}`, 'utf16le')],
  ])('a file of %s is an error that names the formats', async (_, content) => {
    const message = await failure('replay', config, file('.log', content))
    expect(message).toMatch(/^No line of .* is a readable request.*UTF-8.*nginx and Apache.*Fastify.*pino-http/s)
  })

  test('an overlong line is dropped as it streams by, and the next is read', async () => {
    // More than a string can hold, so it cannot have been gathered.
    const stdin = [...new Array(600).fill(Buffer.alloc(2 ** 20, 'a')), Buffer.from(`\n${combined(0)}`)]
    const { stdout } = await headgate(['replay', config, '--json'], { stdin })
    expect(JSON.parse(stdout)).toMatchObject({
      requests: 1,
      unreadableLines: [{ line: 1, reason: 'is longer than 256 KiB' }],
    })
  })

  test('files and flags that cannot be used are named', async () => {
    const log = logFile(lines)
    expect(await failure('replay', config, 'nowhere.log')).toBe('Cannot read nowhere.log: no such file or directory.\n')
    expect(await failure('replay', config, folder)).toMatch(/directory/)
    expect(await failure('replay', config, file('.gz', gzipSync(text).subarray(0, 300)))).toMatch(
      /cut short or damaged/,
    )
    expect(await failure('replay', config, log, log)).toMatch(/given twice/)
    expect(await failure('replay', log, config)).toMatch(/comes before the other arguments/)
    expect(await failure('replay', config, log, '--window', '60')).toMatch(/with its unit/)
    expect(await failure('replay', config, log, '--top', '0')).toMatch(/whole number/)
    expect(await failure('replay', config, log, '--html', join(folder, 'no/page.html'))).toMatch(/Cannot write/)
    expect((await headgate(['replay', config], { isTTY: true })).stderr).toBe('Name a log, or pipe one in.\n')
  })

  test('--html cannot overwrite a log', async () => {
    const log = logFile(lines)
    expect(await failure('replay', config, '--html', log)).toMatch(/such as report.html/)
    expect(readFileSync(log, 'utf8')).toBe(text)
  })
})

test('text from a log stays text, in the terminal, in JSON and on the page', async () => {
  const hostile = '</td><script>alert(1)</script>\x1b[2J\x9b\u202e"'
  const page = join(folder, 'page.html')
  const args = [
    'replay',
    configFile('0/s'),
    logFile([jsonLine(0, { url: `/${hostile}`, id: hostile }), hostile]),
    '--id-field',
    'id',
  ]
  const { stdout } = await headgate([...args, '--html', page])
  const { stdout: printed } = await headgate([...args, '--json'])
  const source = readFileSync(page, 'utf8')

  for (const output of [stdout, printed, source]) expect(output.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Cf}]/u)
  expect(stdout.split('\\u001b[2J\\u009b\\u202e')).toHaveLength(4)
  expect(JSON.parse(printed).topCallers[0].caller).toBe(hostile)
  expect(source.split('&#60;script&#62;')).toHaveLength(4)
  expect(source).toContain('<svg')
  expect(source).not.toMatch(/<script|\bsrc=|href=|url\(|NaN|undefined/)
})
