import { createRemoteJWKSet, errors, type JWTVerifyGetKey } from 'jose'

const REFRESH_MS = 600_000
/** Tokens with invented key ids cannot make the endpoint work harder than this. */
const COOLDOWN_MS = 30_000
const COOLDOWN_WITHOUT_KEYS_MS = 1000
const TIMEOUT_MS = 2000

/**
 * Keys from a JWKS endpoint. jose's own cache fails every token once it has expired and the endpoint is down,
 * so here it never expires, and is reloaded by hand: a failed reload leaves the last good keys in place.
 */
export function remoteKeys(url: string, now: () => number, onFailure: (error: unknown) => void): JWTVerifyGetKey {
  const keys = createRemoteJWKSet(new URL(url), {
    cacheMaxAge: Infinity,
    cooldownDuration: Infinity,
    timeoutDuration: TIMEOUT_MS,
  })
  let loadedAt: number | undefined
  let triedAt = -Infinity
  let reloading: Promise<void> | undefined

  const reload = (cooldownMs: number): Promise<void> | undefined => {
    if (reloading || now() - triedAt < cooldownMs) return reloading
    reloading = keys
      .reload()
      .then(() => {
        loadedAt = now()
      }, onFailure)
      .finally(() => {
        triedAt = now()
        reloading = undefined
      })
    return reloading
  }

  return async (header, token) => {
    if (loadedAt === undefined) await reload(COOLDOWN_WITHOUT_KEYS_MS)
    if (loadedAt === undefined) throw new errors.JWKSNoMatchingKey()
    if (now() - loadedAt >= REFRESH_MS) void reload(COOLDOWN_MS)
    try {
      return await keys(header, token)
    } catch (error) {
      if (!(error instanceof errors.JWKSNoMatchingKey)) throw error
      await reload(COOLDOWN_MS)
      return keys(header, token)
    }
  }
}
