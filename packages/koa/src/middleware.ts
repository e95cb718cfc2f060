import type { ConfigInput, Decision, Limiter } from '@headgate/core'
import { type Framework, Gate, isPending, type Passage, toError } from '@headgate/core/internal'
import type { Context, Next, ParameterizedContext } from 'koa'

declare module 'koa' {
  interface DefaultState {
    /** The decision of every Headgate limiter that this request has passed. */
    rateLimit: Decision
  }
}

export interface RateLimitMiddleware {
  <State, Extras>(context: ParameterizedContext<State, Extras>, next: Next): Promise<void>
  readonly limiter: Limiter<Context>
}

const koa: Framework<Context, Context> = {
  incoming: (context) => context.req,
  outgoing: (context) => context.res,
  // koa-mount takes its prefix off the URL.
  target: (context) => (context.mountPath ? context.originalUrl : context.url),
  address: (context) => context.request.ip,
  trustsEveryone: ({ app }) => app.proxy && !app.maxIpsCount,
  decision: (context) => context.state.rateLimit,
  setDecision(context, decision) {
    context.state.rateLimit = decision
  },
}

function proceed(passage: Passage, context: Context, next: Next): Promise<void> {
  if (passage === 'go') return next()
  if (passage !== 'gone') {
    context.status = passage.status
    context.body = passage.payload
    context.set('Content-Type', passage.contentType)
  }
  return Promise.resolve()
}

/** Middleware for an app, a router or one route. Takes a rate, an array of limits, a config or a limiter. */
export function rateLimit<Text extends string = string>(
  config: ConfigInput<Context, Text> | Limiter<Context>,
): RateLimitMiddleware {
  const gate = new Gate(config, koa)
  const fail = (thrown: unknown): Promise<never> => Promise.reject(toError(thrown))

  function headgate(context: Context, next: Next): Promise<void> {
    // Koa erases every header when it answers an error, wherever that was thrown.
    const { onerror } = context
    const restoring = (error: Error): void => {
      if (error) gate.restoreHeaders(context, context)
      onerror.call(context, error)
    }
    // V8 takes a function written straight into a property to be long-lived, and would keep the request with it.
    context.onerror = restoring

    let passage: ReturnType<typeof gate.pass>
    try {
      passage = gate.pass(context, context)
    } catch (thrown) {
      return fail(thrown)
    }
    if (!isPending(passage)) return proceed(passage, context, next)
    return Promise.resolve(passage).then((late) => proceed(late, context, next), fail)
  }

  return Object.assign(headgate, { limiter: gate.limiter }) as RateLimitMiddleware
}
