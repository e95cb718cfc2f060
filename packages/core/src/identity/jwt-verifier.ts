import { type JWTPayload, type JWTVerifyGetKey, jwtVerify } from 'jose'
import type { JwtSpec } from '../config/identify-schema.ts'
import { remoteKeys } from './jwks.ts'

/** Gives the claims of a good token, and nothing for any other. */
export type Verify = (token: string) => Promise<JWTPayload | undefined>

export function createVerifier(spec: JwtSpec, now: () => number, onJwksFailure: (error: unknown) => void): Verify {
  const { secret, publicKey, jwksUrl, issuer, audience } = spec
  // jose refuses an algorithm that does not fit the key, so a token cannot choose a weaker one.
  const key: JWTVerifyGetKey = jwksUrl ? remoteKeys(jwksUrl, now, onJwksFailure) : () => secret ?? publicKey ?? {}
  return (token) =>
    jwtVerify(token, key, { issuer, audience }).then(
      ({ payload }) => payload,
      () => undefined,
    )
}
