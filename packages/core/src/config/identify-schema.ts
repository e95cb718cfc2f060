import { createPublicKey, KeyObject } from 'node:crypto'
import { types } from 'node:util'
import * as z from 'zod'
import { show } from '../errors.ts'
import { callback, complain, duration, listOf, parsed, refined, strict, text } from './fields.ts'
import { isObject } from './limit-schema.ts'

export interface ApiKeySpec {
  readonly lookup: (key: string) => unknown
  readonly header: string
  readonly cache: number
}

export interface JwtSpec {
  readonly secret?: Uint8Array | undefined
  readonly publicKey?: KeyObject | undefined
  readonly jwksUrl?: string | undefined
  readonly issuer?: string[] | undefined
  readonly audience?: string[] | undefined
  readonly tierClaim: string
  readonly orgClaim: string
}

export interface IdentifySpec {
  readonly caller?: ((request: unknown) => unknown) | undefined
  readonly apiKey?: ApiKeySpec | undefined
  readonly jwt?: JwtSpec | undefined
}

function readHeaderName(value: unknown): string {
  const name = typeof value === 'string' ? value.trim().toLowerCase() : ''
  return /^[\w!#$%&'*+.^`|~-]+$/.test(name) ? name : complain(`${show(value)} is not a header name.`)
}

// The messages below never show the value, which is a secret or may be one by mistake.

function readSecret(value: unknown): Uint8Array {
  const bytes = typeof value === 'string' ? Buffer.from(value) : value
  if (!types.isUint8Array(bytes) || bytes.length === 0) return complain('is empty, or is not text or bytes.')
  // Anyone could sign with a public key used as a shared secret.
  return Buffer.from(bytes).includes('-----BEGIN') ? complain('is a PEM key. Pass it as "publicKey".') : bytes
}

function readPublicKey(value: unknown): KeyObject {
  try {
    const key = types.isCryptoKey(value) ? KeyObject.from(value) : value
    if (types.isKeyObject(key)) return key.type === 'public' ? key : createPublicKey(key)
    if (isObject(key) && 'kty' in key) return createPublicKey({ key, format: 'jwk' })
    // Environment files often hold PEM on one line, with "\n" written out.
    const pem = Buffer.from(key as string).toString()
    return createPublicKey(pem.replaceAll('\\n', '\n').replace(/^[ \t]+/gm, ''))
  } catch {
    return complain('is not a public key. Pass PEM text, a JWK or a KeyObject.')
  }
}

function readUrl(value: unknown): string {
  const url = typeof value === 'string' || value instanceof URL ? URL.parse(String(value)) : null
  return url && /^https?:$/.test(url.protocol) ? url.href : complain(`${show(value)} is not an http or https URL.`)
}

const STRING = { type: 'string' }

const jwt = refined(
  strict({
    secret: parsed(readSecret, STRING).optional(),
    publicKey: parsed(readPublicKey, { type: ['string', 'object'] }).optional(),
    jwksUrl: parsed(readUrl, STRING).optional(),
    issuer: listOf(text(2000)).optional(),
    audience: listOf(text(2000)).optional(),
    tierClaim: z.prefault(text(), 'tier'),
    orgClaim: z.prefault(text(), 'org'),
  }),
  (spec, report) => {
    const keys = [spec.secret, spec.publicKey, spec.jwksUrl].filter(Boolean).length
    if (keys !== 1) report([], `has ${keys} of "secret", "publicKey" and "jwksUrl". Set exactly one.`)
    for (const claim of ['issuer', 'audience'] as const) {
      if (!spec.jwksUrl || spec[claim]?.length) continue
      report([claim], 'is required with "jwksUrl", whose keys may also sign tokens for other apps.')
    }
    return spec
  },
)

export const identifySchema: z.ZodType<IdentifySpec> = strict({
  caller: callback<(request: unknown) => unknown>().optional(),
  apiKey: strict({
    lookup: callback<(key: string) => unknown>(),
    header: z.prefault(parsed(readHeaderName, STRING), 'x-api-key'),
    cache: z.prefault(duration(0), '1min'),
  }).optional(),
  jwt: jwt.optional(),
})
