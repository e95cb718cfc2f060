import { UnsecuredJWT } from 'jose'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { newKeyPair, SECRET, sign, startIssuer } from '../../../../test/adapters/issuer.ts'
import { identifySchema } from '../config/identify-schema.ts'
import { createIdentifier, type Identifier } from './identifier.ts'

function setUp(jwt: object) {
  const time = { now: 0 }
  const warn = vi.fn()
  const identify = createIdentifier(identifySchema.parse({ jwt }), () => time.now, warn) as Identifier
  const ask = (token: string) => identify(undefined, { authorization: `Bearer ${token}` }, '203.0.113.1')
  return { time, warn, ask, idOf: async (token: string | Promise<string>) => (await ask(await token))?.id }
}

describe('a token signed with a secret', () => {
  test('gives its subject, tier and organisation, from the claims named', async () => {
    const token = await sign({ sub: 'ann', tier: 'pro', org: 7, plan: 'basic', team: ['a'] })
    expect(await setUp({ secret: SECRET }).ask(token)).toEqual({ id: 'ann', tier: 'pro', org: '7' })
    const renamed = setUp({ secret: Buffer.from(SECRET), tierClaim: 'plan', orgClaim: 'team' })
    expect(await renamed.ask(token)).toEqual({ id: 'ann', tier: 'basic' })
  })

  const claims = { sub: 'ann', iss: 'us', aud: 'api' }
  test.each([
    ['another secret', () => sign(claims, 'a guess')],
    ['no signature', () => new UnsecuredJWT(claims).encode()],
    ['another issuer', () => sign({ ...claims, iss: 'them' })],
    ['another audience', () => sign({ ...claims, aud: 'other' })],
    ['an expiry in the past', () => sign({ ...claims, exp: 1 })],
    ['a start in the future', () => sign({ ...claims, nbf: 2 ** 40 })],
    ['an empty subject', () => sign({ ...claims, sub: '' })],
    ['a numeric subject', () => sign({ ...claims, sub: 7 as never })],
    ['over 8 KB', () => sign({ ...claims, padding: 'x'.repeat(8192) })],
    ['no structure', () => '..'],
  ])('is no one with %s', async (_, make) => {
    const { idOf } = setUp({ secret: SECRET, issuer: ['us', 'we'], audience: 'api' })
    expect([await idOf(sign(claims)), await idOf(make())]).toEqual(['ann', undefined])
  })

  test('is remembered, with no promise, until the moment it expires', async () => {
    vi.setSystemTime(1_000_000)
    onTestFinished(() => void vi.useRealTimers())
    const { ask } = setUp({ secret: SECRET })
    const token = await sign({ sub: 'ann', exp: 1060 })
    const caller = await ask(token)
    vi.setSystemTime(1_059_999)
    expect(ask(token)).toBe(caller)
    vi.setSystemTime(1_060_000)
    expect([caller?.id, await ask(token)]).toEqual(['ann', undefined])
  })
})

describe('a token signed with a private key', () => {
  const { publicKey, privateKey } = newKeyPair()
  const pem = publicKey.export({ type: 'spki', format: 'pem' }) as string

  test.each([
    ['PEM', pem],
    ['PEM from an environment file', pem.replaceAll('\n', '\\n')],
    ['PEM saved on Windows', Buffer.from(pem.replaceAll('\n', '\r\n'))],
    ['a JWK', publicKey.export({ format: 'jwk' })],
    ['a key object', publicKey],
  ])('is verified by %s', async (_, key) => {
    const { idOf } = setUp({ publicKey: key })
    expect(await idOf(sign({ sub: 'ann' }, privateKey))).toBe('ann')
    expect(await idOf(sign({ sub: 'ann' }, newKeyPair().privateKey))).toBeUndefined()
  })

  test('cannot be forged with the public key as a secret', async () => {
    expect(await setUp({ publicKey: pem }).idOf(sign({ sub: 'ann' }, pem))).toBeUndefined()
  })
})

describe('a JWKS endpoint', () => {
  async function withIssuer() {
    const issuer = await startIssuer()
    const tokens = setUp(issuer.jwt)
    return {
      ...tokens,
      issuer,
      accepts: async (kid?: string) => (await tokens.idOf(issuer.sign({ sub: 'ann' }, kid))) === 'ann',
    }
  }

  test('is asked once, by however many tokens', async () => {
    const { issuer, accepts } = await withIssuer()
    expect(await Promise.all([accepts(), accepts(), accepts()])).toEqual([true, true, true])
    expect(issuer.fetches).toBe(1)
  })

  test('is asked again for a new key, at most every 30 s', async () => {
    const { issuer, accepts, time } = await withIssuer()
    await accepts()
    issuer.published = ['second']
    time.now = 29_999
    expect([await accepts('second'), issuer.fetches]).toEqual([false, 1])
    time.now = 30_000
    expect([await accepts('second'), await accepts('first'), await accepts('invented')]).toEqual([true, false, false])
    expect(issuer.fetches).toBe(2)
  })

  test('is refreshed after ten minutes, which retires a withdrawn key', async () => {
    const { issuer, accepts, time } = await withIssuer()
    await accepts()
    issuer.published = ['second']
    time.now = 600_000
    await vi.waitFor(async () => expect(await accepts('first')).toBe(false), 10_000)
    expect(issuer.fetches).toBe(2)
  })

  test('that is down leaves the last good keys in use, and is not hammered', async () => {
    const { issuer, accepts, time, warn } = await withIssuer()
    await accepts()
    issuer.down = true
    time.now = 86_400_000
    expect([await accepts(), await accepts('invented'), await accepts(), await accepts()]).toEqual([
      true,
      false,
      true,
      true,
    ])
    expect(issuer.fetches).toBe(2)
    expect(warn).toHaveBeenCalledExactlyOnceWith('JWKS_UNREACHABLE', expect.any(String), expect.any(Error))
  })

  test('that is down from the start verifies no one, until a second after it is back', async () => {
    const { issuer, accepts, time } = await withIssuer()
    issuer.down = true
    expect([await accepts(), await accepts(), issuer.fetches]).toEqual([false, false, 1])
    issuer.down = false
    time.now = 1000
    expect(await accepts()).toBe(true)
  })
})
