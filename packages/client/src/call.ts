export type Fetch = typeof globalThis.fetch
type Input = Parameters<Fetch>[0]
type Body = RequestInit['body']

/** The arguments of one `fetch`, kept so that they can be sent later, and again. */
export interface Call {
  readonly url: string
  readonly method: string
  readonly signal: AbortSignal | undefined
  /** False for a stream, which can be read only once. */
  readonly repeatable: boolean
  send(fetch: Fetch): Promise<Response>
}

/** Like `fetch`, takes its arguments as they are now: callers reuse a URL, headers or a buffer for their next call. */
export function captureCall(input: Input, given: RequestInit | undefined): Call {
  const init = given && copyInit(given)
  // Not `instanceof`: a Request may come from another realm or library.
  let request = typeof input === 'object' && 'clone' in input ? input : undefined
  const original = request
  const url = request?.url ?? String(input)
  const signal = (init?.signal === undefined ? request?.signal : init.signal) ?? undefined

  return {
    url,
    method: (init?.method ?? request?.method ?? 'GET').toUpperCase(),
    signal,
    repeatable: !isStream(init?.body),
    send(fetch) {
      const sending = request
      if (request?.body && init?.body == null) request = request.clone()
      // In Node, a clone stops following its signal after a garbage collection.
      return fetch(sending ?? url, sending === original ? init : { ...init, signal: signal ?? null })
    },
  }
}

/** A URL that does not parse has the opaque origin: whether that is an error is for `fetch` to say. */
export function originOf(url: string): string {
  try {
    return new URL(url, (globalThis as { location?: URL }).location?.href).origin
  } catch {
    return 'null'
  }
}

/** Frees the connection behind a response that no one will read. */
export function discard({ body }: Response): void {
  // node-fetch gives a Node stream. Cancelling fails if `onRetry` took the body, which is then its to finish.
  const stream = body as { cancel?(): Promise<void>; destroy?(): void } | null
  stream?.cancel?.().catch(() => {})
  stream?.destroy?.()
}

function isStream(body: Body): boolean {
  return typeof body === 'object' && !!body && ('getReader' in body || Symbol.asyncIterator in body)
}

function copyInit(given: RequestInit): RequestInit {
  const init: RequestInit & Record<string, unknown> = {}
  // A spread would miss the inherited getters of a Request that is passed as `init`.
  for (const key in given) init[key] = given[key as keyof RequestInit]
  init.headers &&= new Headers(init.headers)
  init.body &&= copyBody(init.body)
  return init
}

function copyBody(body: NonNullable<Body>): NonNullable<Body> {
  if (body instanceof URLSearchParams) return new URLSearchParams(body)
  if (body instanceof ArrayBuffer) return body.slice(0)
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice()
  if (!(body instanceof FormData)) return body
  const form = new FormData()
  for (const [name, value] of body) form.append(name, value)
  return form
}
