import type { KeyObject, webcrypto } from 'node:crypto'
import type { Caller, CallerInput } from '../identity/caller.ts'
import type { Decision } from '../limiter/decision.ts'
import type { Store } from '../store/store.ts'

type Awaitable<T> = T | PromiseLike<T>

/** The framework's request, where a config does not say which framework it is for. */
// biome-ignore lint/suspicious/noExplicitAny: such a config has to fit every adapter, and its callbacks their requests
export type AnyRequest = any

type LongUnit =
  'msec' | 'milli' | 'millisecond' | 'sec' | 'second' | 'min' | 'minute' | 'hr' | 'hour' | 'day' | 'mo' | 'month'
type Unit = 'ms' | 's' | 'm' | 'h' | 'd' | LongUnit | `${LongUnit}s`
type BeforeUnit = '/' | ' ' | 0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9
type Trim<Text> = Text extends `${infer Head} ` ? Trim<Head> : Text
type Spelt = `${string}${BeforeUnit}${Unit}` | Unit | `${number}` | 'unlimited' | 'infinity' | 'forever'

/** Of a template literal only the end can be judged, and not even that if it is a placeholder. */
type Acceptable<Text extends string> =
  Record<never, never> extends Record<Text, true> ? `${string}${Unit}` | Lowercase<`${number}`> : Spelt

/** The members of `Text` that visibly end in a misspelt unit. */
type Misspelt<Text extends string> = Text extends unknown
  ? `${Text}.` extends Text
    ? never
    : Trim<Lowercase<Text>> extends Acceptable<Text>
      ? never
      : Text
  : never

/**
 * Any text, unless one of the call's rates and durations, `Text`, is misspelt; then only the others. So text from the
 * environment passes, to be checked at start-up, and a literal that inference misses is never a false error.
 */
type WithUnit<Text extends string> = [Misspelt<Text>] extends [never]
  ? string
  : // The template keeps the objects and arrays of a config from being inferred as `Text`.
    Exclude<`${Text}`, Misspelt<Text>> | 'a unit of ms, s, min, hour, day or month'

/** `COUNT/PERIOD`, such as `'100/min'` or `'5/15min'`; or `'unlimited'`. */
export type Rate<Text extends string = string> = WithUnit<Text>
/** A period such as `'15min'`, or milliseconds. */
export type Duration<Text extends string = string> = WithUnit<Text> | number
/** A whole number. Numeric text from the environment is accepted. */
type Count = number | string

export type Algorithm = 'token-bucket' | 'leaky-bucket' | 'fixed-window' | 'sliding-log' | 'sliding-counter'
export type HeaderFormat = 'x-ratelimit' | 'draft-6' | 'draft-7' | 'draft-8'

type Cost<Request> = Count | ((request: Request, caller: Caller) => Awaitable<number>)

export interface Penalty<Text extends string = string> {
  /** How many refusals make one offence. Default 1. */
  after?: Count | undefined
  /** How close together they must be, counted from the first. Default `'1min'`. */
  within?: Duration<Text> | undefined
  /** The first offence's block. */
  block: Duration<Text>
  /** Each later block is this many times longer. Default 2. */
  factor?: number | string | undefined
  /** Default `'1day'`, or `block` if that is longer. */
  maxBlock?: Duration<Text> | undefined
  /** The offence of this number is a ban. */
  banAfter?: Count | undefined
  /** Default `'30day'`. */
  ban?: Duration<Text> | 'forever' | undefined
  /** The quiet time, from the end of the last block, that clears the record. Default `'1day'`. */
  forgetAfter?: Duration<Text> | undefined
  /** Sent to a banned caller. */
  contact?: string | undefined
}

interface LimitFields<Request> {
  /** Used in headers, bodies, usage, grants and metrics. Limits of one name share one budget. */
  name?: string | undefined
  /** Who shares a counter. Default `'caller'`. A function that returns nothing counts the caller. */
  by?: 'caller' | 'ip' | 'org' | 'all' | ((request: Request, caller: Caller) => Awaitable<Subject>) | undefined
  /** Count and report, but never refuse and never show. */
  shadow?: boolean | undefined
  /** The share, from 0 to 1, that only `critical` requests may use. */
  reserved?: number | string | undefined
}
type Subject = string | number | false | null | undefined

interface RateFields<Request, Text extends string> extends LimitFields<Request> {
  /** Default `'token-bucket'`; `'fixed-window'` for exactly one day or one month. */
  algorithm?: Algorithm | undefined
  /** A token bucket's capacity. Default: the count. */
  burst?: Count | undefined
  /** How many may wait in a leaky bucket. Default: what drains in 10 s. */
  queue?: Count | undefined
  /** What a request costs this limit. Default: the rule's cost, else 1. */
  cost?: Cost<Request> | undefined
  /** Which responses stay counted. The others are refunded when they finish. */
  count?: 'all' | 'failures' | 'successes' | ((status: number) => Awaitable<boolean>) | undefined
  penalty?: Penalty<Text> | undefined
}

/** A rate, or an object with `rate`, with `limit` and `window`, or with `concurrency`. */
export type Limit<Request = AnyRequest, Text extends string = string> =
  | Rate<Text>
  | (RateFields<Request, Text> & { rate: Rate<Text> })
  | (RateFields<Request, Text> & { limit: Count; window: Duration<Text> })
  | (LimitFields<Request> & {
      /** Requests in flight at once. */
      concurrency: Count
      /** How long a dead process goes on holding a slot. Default `'30s'`. */
      lease?: Duration<Text> | undefined
    })

export type Limits<Request = AnyRequest, Text extends string = string> =
  Limit<Request, Text> | readonly Limit<Request, Text>[]

/** What a route adds to, or drops from, the limits above it. `false` exempts it. */
export type Rule<Request = AnyRequest, Text extends string = string> =
  | Limits<Request, Text>
  | false
  | {
      limits?: Limits<Request, Text> | undefined
      /** What a request costs each limit that has no `cost` of its own. */
      cost?: Cost<Request> | undefined
      /** Whether it may use `reserved` capacity. */
      critical?: boolean | ((request: Request, caller: Caller) => Awaitable<boolean>) | undefined
      /** `false` drops the limits of the tier, the app and more general rules. */
      inherit?: boolean | undefined
    }

type Found = Awaitable<CallerInput | null | undefined>

/** Tried in this order. The client's address is the last resort. */
export interface Identify<Request = AnyRequest, Text extends string = string> {
  /** For apps that have authenticated the request already. */
  caller?: ((request: Request) => Found) | undefined
  apiKey?:
    | {
        /** Returns the key's caller, or `null` for an unknown key. */
        lookup: (key: string) => Found
        /** Default `'x-api-key'`. `'authorization'` reads a Bearer value. */
        header?: string | undefined
        /** How long an answer is reused. Default `'1min'`. */
        cache?: Duration<Text> | undefined
      }
    | undefined
  /** Takes one of `secret`, `publicKey` and `jwksUrl`. The caller is the token's `sub`. */
  jwt?:
    | {
        secret?: string | Uint8Array | undefined
        /** PEM text, a JWK or a key object. */
        publicKey?: string | Uint8Array | KeyObject | webcrypto.CryptoKey | webcrypto.JsonWebKey | undefined
        /** Needs `issuer` and `audience`. */
        jwksUrl?: string | URL | undefined
        issuer?: string | readonly string[] | undefined
        audience?: string | readonly string[] | undefined
        /** Default `'tier'`. */
        tierClaim?: string | undefined
        /** Default `'org'`. */
        orgClaim?: string | undefined
      }
    | undefined
}

export interface Config<Request = AnyRequest, Text extends string = string> {
  /** Pins the stored counters, and keeps apps that share a Redis apart. */
  name?: string | undefined
  /** Default: a new `memoryStore()`. */
  store?: Store | undefined
  /** What to do while the store cannot be reached. Default `'local'`: go on limiting in this process. */
  onStoreError?: 'local' | 'allow' | 'deny' | undefined
  /** The IANA zone of calendar days and months. Default `'UTC'`. */
  timeZone?: string | undefined

  /** The number of proxies in front of the app, or their CIDR ranges. Default: the framework's own setting. */
  trustProxy?: Count | readonly string[] | undefined
  /** IPv6 addresses with this prefix in common are one caller. Default 56. */
  ipv6Prefix?: Count | undefined
  identify?: Identify<Request, Text> | undefined
  /** Ranges that are never limited. */
  allow?: string | readonly string[] | undefined
  /** Ranges that always get a 403. */
  deny?: string | readonly string[] | undefined
  skip?: ((request: Request, caller: Caller) => Awaitable<boolean>) | undefined

  /** The tier of callers who have none, or an unknown one. */
  defaultTier?: string | undefined
  tiers?: Readonly<Record<string, Limits<Request, Text>>> | undefined
  /** Limits on every request, on top of the tier's. */
  limits?: Limits<Request, Text> | undefined
  /** Rules by `[METHOD ]/path`, with `:param` and a final `*`. */
  routes?: Readonly<Record<string, Rule<Request, Text>>> | undefined
  /** The limit on CORS preflights. Default `'600/min'` by address. */
  preflight?: Limits<Request, Text> | false | undefined
  /** Escalation for callers who keep being refused. It blocks them on every counted route. */
  penalty?: Penalty<Text> | undefined
  /** The share of a limit at which `near-limit` is emitted. Default 0.8. */
  nearLimit?: number | string | undefined

  /** Default `'x-ratelimit'`. */
  headers?: HeaderFormat | readonly HeaderFormat[] | false | undefined
  /** Sent with refusals as `documentation_url`. */
  docsUrl?: string | undefined
  /** Replaces a refusal's body. `'problem'` gives RFC 9457. */
  body?: 'problem' | ((decision: Decision, request: Request) => unknown) | undefined
  /** Hands refusals to the framework's error handler, as a `RateLimitError`. */
  throwOnRefusal?: boolean | undefined
}

/** What `createLimiter` takes: a config, or just its limits. */
export type ConfigInput<Request = AnyRequest, Text extends string = string> =
  Config<Request, Text> | Limits<Request, Text>
