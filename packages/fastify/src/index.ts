import { type Config, type Decision, HeadgateError, type Limit, type Limiter, type Rule } from '@headgate/core'
import { type Framework, Gate, isPending, type Passage, show, toError } from '@headgate/core/internal'
import type { FastifyInstance, FastifyPluginAsync, FastifyReply, FastifyRequest } from 'fastify'
import fastifyPlugin from 'fastify-plugin'
import { routeRules } from './route-rules.ts'

declare module 'fastify' {
  interface FastifyInstance {
    limiter: Limiter<FastifyRequest>
  }
  interface FastifyRequest {
    /** The decision of every Headgate limiter that this request has passed. */
    rateLimit: Decision
  }
  interface FastifyContextConfig {
    rateLimit?: Rule<FastifyRequest> | undefined
  }
}

const HOOKS = ['onRequest', 'preParsing', 'preValidation', 'preHandler'] as const

/** A config, one limit as an object, or `{ limiter }`. */
export type RateLimitOptions = (
  | Config<FastifyRequest>
  | Exclude<Limit<FastifyRequest>, string>
  | { limiter: Limiter<FastifyRequest> }
) & {
  /** Default `'onRequest'`. A later hook sees the body, and the work of an earlier sign-in hook. */
  hook?: 'onRequest' | 'preParsing' | 'preValidation' | 'preHandler' | undefined
}

/** No real proxy has these addresses, which are set aside for documentation. */
const FORGED = { headers: { 'x-forwarded-for': '192.0.2.1, 198.51.100.1' }, socket: { remoteAddress: '203.0.113.1' } }

const fastify: Framework<FastifyRequest, FastifyReply> = {
  incoming: (request) => request.raw,
  outgoing: (reply) => reply.raw,
  target: (request) => request.url,
  address: (request) => request.ip,
  // Fastify does not show its trustProxy option, so it is asked what it would make of a forged request.
  trustsEveryone: (request) => Object.create(request, { raw: { value: FORGED } }).ip === '192.0.2.1',
  decision: (request) => request.rateLimit,
  setDecision(request, decision) {
    request.rateLimit = decision
  },
}

/** Not calling `done` is what keeps the handler from running, however slow the app's `onSend` hooks are. */
function proceed(passage: Passage, reply: FastifyReply, done: () => void): void {
  if (passage === 'go') done()
  else if (passage !== 'gone')
    reply.code(passage.status).header('Content-Type', passage.contentType).send(passage.payload)
}

function invalid(path: string, message: string): HeadgateError {
  return new HeadgateError('INVALID_CONFIG', [{ path, message }])
}

function readOptions(options: RateLimitOptions): { hook: (typeof HOOKS)[number]; source: unknown; own: boolean } {
  const isLimiter = (value: unknown): boolean => typeof (value as Limiter | undefined)?.consume === 'function'
  if (typeof options !== 'object' || Array.isArray(options) || isLimiter(options)) {
    return { hook: 'onRequest', source: options, own: !isLimiter(options) }
  }
  const { hook = 'onRequest', ...rest } = options
  if (!HOOKS.includes(hook)) throw invalid('hook', `${show(hook)} is not one of ${HOOKS.join(', ')}.`)
  if (!('limiter' in rest)) return { hook, source: rest, own: true }

  const { limiter, ...extra } = rest
  const [stray] = Object.keys(extra)
  if (stray) throw invalid(stray, 'cannot stand beside "limiter". Put it in the config that the limiter is made from.')
  if (!isLimiter(limiter)) throw invalid('limiter', `${show(limiter)} is not a limiter. Make one with createLimiter().`)
  return { hook, source: limiter, own: false }
}

async function plugin(app: FastifyInstance, options: RateLimitOptions): Promise<void> {
  const { hook, source, own } = readOptions(options)
  const gate = new Gate(source, fastify)
  const ruleOf = routeRules(app, gate)

  if (!Object.hasOwn(app, 'limiter')) app.decorate('limiter', gate.limiter)
  if (!app.hasRequestDecorator('rateLimit')) app.decorateRequest('rateLimit')
  if (own) app.addHook('onClose', () => gate.limiter.close())

  function headgate(request: FastifyRequest, reply: FastifyReply, done: (error?: Error) => void): void {
    let passage: ReturnType<typeof gate.pass>
    try {
      passage = gate.pass(request, reply, ruleOf(request))
    } catch (thrown) {
      done(toError(thrown))
      return
    }
    if (!isPending(passage)) proceed(passage, reply, done)
    else
      passage.then(
        (late) => proceed(late, reply, done),
        (thrown) => done(toError(thrown)),
      )
  }

  if (hook === 'preParsing') app.addHook(hook, (request, reply, _payload, done) => headgate(request, reply, done))
  else app.addHook(hook as 'onRequest', headgate)
}

/** The plugin. It covers every route of the scope it is registered in, whenever the route was declared. */
export const rateLimit: FastifyPluginAsync<RateLimitOptions> = fastifyPlugin(plugin, {
  name: 'headgate',
  fastify: '5.x',
})

export default rateLimit
