import { describe, expect, test, vi } from 'vitest'
import { identifySchema } from '../config/identify-schema.ts'
import { createIdentifier, type Identifier } from './identifier.ts'

const good = async (key: string) => (key.startsWith('good') ? { id: key } : null)
const numbered = (prefix: string, count: number) => Array.from({ length: count }, (_, i) => `${prefix}-${i}`)

function setUp(options = {}) {
  const time = { now: 0 }
  const lookup = vi.fn<(key: string) => unknown>(good)
  const identify = createIdentifier(
    identifySchema.parse({ apiKey: { lookup, ...options } }),
    () => time.now,
    vi.fn(),
  ) as Identifier
  const ask = (key: string, address = '203.0.113.1') => identify(undefined, { 'x-api-key': key }, address)
  const askAll = (keys: string[], address?: string) => Promise.all(keys.map((key) => ask(key, address)))
  return { time, lookup, identify, ask, askAll }
}

describe('an answer', () => {
  test.each(['good', 'bad'])('for a %s key is reused, with no promise, until the cache ends', async (key) => {
    const { ask, lookup, time } = setUp({ cache: '10s' })
    const first = await ask(key)
    time.now = 9999
    expect(ask(key)).toBe(first)
    expect(lookup).toHaveBeenCalledTimes(1)
    time.now = 10_000
    await ask(key)
    expect(lookup).toHaveBeenCalledTimes(2)
  })

  test('that a key is revoked holds once the cache ends', async () => {
    const { ask, lookup, time } = setUp()
    await ask('good')
    lookup.mockResolvedValue(null)
    time.now = 60_000
    expect([await ask('good'), ask('good')]).toEqual([undefined, undefined])
  })

  test.each(['good', 'bad'])('for a %s key is shared by requests that come together', async (key) => {
    const { ask, askAll, lookup } = setUp()
    await askAll(Array(100).fill(key))
    expect(lookup).toHaveBeenCalledOnce()
    expect(await ask('good-too')).toEqual({ id: 'good-too' })
  })

  test('that was an error reaches all who shared it, and is not kept', async () => {
    const { ask, lookup } = setUp()
    lookup.mockRejectedValueOnce(new Error('down'))
    expect(await Promise.allSettled([ask('good'), ask('good')])).toMatchObject(Array(2).fill({ status: 'rejected' }))
    expect(await ask('good')).toEqual({ id: 'good' })
  })

  test('may be an id, a number, or a model with getters', async () => {
    const { askAll, lookup } = setUp()
    const model = Object.create({ id: 7n, org: 3 })
    for (const found of ['ann', { id: 0 }, model, { tier: 'pro' }, false]) lookup.mockReturnValueOnce(found)
    expect(await askAll(numbered('key', 5))).toEqual([
      { id: 'ann' },
      { id: '0' },
      { id: '7', org: '3' },
      undefined,
      undefined,
    ])
  })

  test('whose id is no text is an error that names it', async () => {
    const { ask, lookup } = setUp()
    lookup.mockResolvedValue({ id: {} })
    await expect(ask('good')).rejects.toMatchObject({ path: 'identify.apiKey.lookup().id' })
  })

  test('for a good key outlasts a flood of invented ones, which are themselves forgotten', async () => {
    const { ask, lookup } = setUp()
    const invented = numbered('x'.repeat(1000), 4000)
    await ask('good')
    await Promise.all(invented.map((key, i) => ask(key, `address-${i}`)))
    lookup.mockClear()
    await Promise.all([ask('good'), ask(invented[0]), ask(invented[3999])])
    expect(lookup.mock.calls).toEqual([[invented[0]]])
  })
})

describe('the cap on failed look-ups', () => {
  test('is 20 a minute for each address, however they arrive', async () => {
    const { ask, askAll, lookup, time } = setUp()
    await askAll(numbered('bad', 500))
    expect(await ask('good')).toBeUndefined()
    expect(lookup).toHaveBeenCalledTimes(20)
    expect(await ask('good-elsewhere', '203.0.113.2')).toBeDefined()
    time.now = 60_000
    expect(await ask('good')).toBeDefined()
  })

  test('counts look-ups that throw', async () => {
    const { ask, lookup } = setUp()
    lookup.mockRejectedValue(new Error('down'))
    await Promise.allSettled(numbered('key', 50).map((key) => ask(key)))
    expect(lookup).toHaveBeenCalledTimes(20)
  })

  test('does not hold back a key that was verified before', async () => {
    const { ask, askAll, time } = setUp({ cache: 0 })
    await ask('good')
    time.now = 1000
    await askAll(numbered('bad', 50))
    expect(await ask('good')).toEqual({ id: 'good' })
  })

  test('lets a gateway’s many good keys through, each looked up once', async () => {
    const { askAll, lookup } = setUp()
    const keys = [...numbered('good', 300), ...numbered('good', 300)]
    expect(await askAll(keys)).toEqual(keys.map((id) => ({ id })))
    expect(lookup).toHaveBeenCalledTimes(300)
  })

  test('keeps at most 1000 waiting', async () => {
    const { askAll } = setUp()
    expect((await askAll(numbered('good', 1100))).filter(Boolean)).toHaveLength(20 + 1000)
  })
})

test.each([
  [' X-Token ', { 'x-token': 'good' }, 'good'],
  ['Authorization', { authorization: 'Bearer good' }, 'good'],
  ['authorization', { authorization: 'bearer \t good' }, 'good'],
  ['authorization', { authorization: 'Basic good' }, undefined],
  ['authorization', { authorization: 'good' }, undefined],
  ['authorization', { authorization: `Bearer${' '.repeat(16_000)}good` }, undefined],
  ['x-api-key', { 'x-api-key': 'good'.padEnd(1025) }, undefined],
])('header %j, case %#', async (header, headers, id) => {
  expect((await setUp({ header }).identify(undefined, headers, '203.0.113.1'))?.id).toBe(id)
})
