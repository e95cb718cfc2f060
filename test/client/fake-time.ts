import { afterEach, beforeEach, vi } from 'vitest'

/** A whole minute, so that windows aligned to the epoch start here. */
export const START = Date.UTC(2030, 0, 1)

export const elapsedMs = (): number => Date.now() - START

export function useFakeTime(): void {
  beforeEach(() => void vi.useFakeTimers({ now: START }))
  afterEach(() => {
    vi.useRealTimers()
    vi.restoreAllMocks()
  })
}

export const delay = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms))

/** Runs the clock until no timer is left. */
export async function finish<Result>(promise: Promise<Result>): Promise<Result> {
  promise.catch(() => {})
  await vi.runAllTimersAsync()
  return promise
}

export type Reply = [status: number, headers?: Record<string, string>]

/** A fetch that gives these replies in turn, then 200s, and records when each path was asked for. */
export function scripted(...replies: Reply[]) {
  const times: number[] = []
  const paths: string[] = []
  const fetch: typeof globalThis.fetch = async (input) => {
    times.push(elapsedMs())
    paths.push(new URL(input instanceof Request ? input.url : input).pathname)
    const [status, headers] = replies.shift() ?? [200]
    return new Response('reply', { status, headers })
  }
  return { fetch, times, paths }
}
