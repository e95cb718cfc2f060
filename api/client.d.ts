
interface Admission {
  readonly allowed: boolean;
  release?(): unknown;
}

interface SharedLimiter {
  acquire(caller: string, options: {
    maxWait: number;
    signal: AbortSignal | undefined;
  }): Promise<Admission>;
}

interface FetchOptions {
  retries?: number | undefined;
  maxWait?: string | number | undefined;
  rate?: string | undefined;
  pace?: boolean | undefined;
  limiter?: SharedLimiter | undefined;
  maxQueue?: number | undefined;
  fetch?: typeof globalThis.fetch | undefined;
  onRetry?: ((retry: Retry) => unknown) | undefined;
}
interface Retry {
  readonly url: string;
  readonly method: string;
  readonly attempt: number;
  readonly waitMs: number;
  readonly response: Response;
}
declare function createFetch(options?: FetchOptions): typeof globalThis.fetch;

interface RateLimitInfo {
  limit?: number;
  remaining?: number;
  resetMs?: number;
  retryAfterMs?: number;
}
type HeaderSource = {
  get(name: string): unknown;
} | Readonly<Record<string, unknown>>;
declare function parseRateLimit(headers: HeaderSource): RateLimitInfo;

interface ThrottleOptions {
  signal?: AbortSignal | undefined;
  maxQueue?: number | undefined;
}
declare function throttle<This, Args extends unknown[], Result>(fn: (this: This, ...args: Args) => Result, rate: string | SharedLimiter, options?: ThrottleOptions): (this: This, ...args: Args) => Promise<Awaited<Result>>;
export { type FetchOptions, type HeaderSource, type RateLimitInfo, type Retry, type SharedLimiter, type ThrottleOptions, createFetch, parseRateLimit, throttle };