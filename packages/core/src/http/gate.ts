import type { IncomingMessage, ServerResponse } from 'node:http'
import onHeaders from 'on-headers'
import type { CompiledRule, Selection } from '../config/selection.ts'
import type { RouteSpec } from '../config/settings.ts'
import type { Caller } from '../identity/caller.ts'
import { layersOf, type Verdict } from '../limiter/decision.ts'
import type { Engine, Question } from '../limiter/engine.ts'
import { Instance } from '../limiter/instance.ts'
import { instanceOf, type Limiter, PublicLimiter } from '../limiter/limiter.ts'
import type { Receipt } from '../limiter/receipt.ts'
import { andThen, isPending, type MaybePromise } from '../maybe-async.ts'
import { after } from '../timers.ts'
import { clientAddress } from './client-address.ts'
import type { Framework } from './framework.ts'
import { clearHeaders, exposeHeaders, writeHeaders } from './headers.ts'
import { hasLeft, leftNoAddress, onEnd } from './lifecycle.ts'
import { type Refusal, refusalOf } from './refusal.ts'

/** `go`: run the handler. `gone`: there is no one to answer, so do nothing. Otherwise, send the refusal. */
export type Passage = 'go' | 'gone' | Refusal

/** Requests with no address at all, as on a Unix socket, share one allowance. */
const NO_ADDRESS = '0.0.0.0'

function isPreflight({ method, headers }: IncomingMessage): boolean {
  return method === 'OPTIONS' && headers.origin !== undefined && headers['access-control-request-method'] !== undefined
}

/** The one way from a framework's request to its limits and back. */
export class Gate<Request, Reply> {
  readonly limiter: Limiter<Request>
  readonly #instance: Instance
  readonly #framework: Framework<Request, Reply>
  readonly #withoutLimits = new WeakMap<RouteSpec, CompiledRule>()

  /** `source` is a limiter, or anything that `createLimiter` takes. */
  constructor(source: unknown, framework: Framework<Request, Reply>) {
    const given = instanceOf(source)
    this.#instance = given ?? new Instance(source, true)
    this.limiter = given ? (source as Limiter<Request>) : new PublicLimiter(this.#instance)
    this.#framework = framework
  }

  /** Checks a rule that the framework keeps with its own route. Pass the result to `pass`. */
  attach(label: string, rule: unknown): RouteSpec {
    return this.#instance.attach(label, rule)
  }

  /** Throws or rejects with whatever a user's callback threw, or with a refusal under `throwOnRefusal`. */
  pass(request: Request, reply: Reply, route?: RouteSpec): MaybePromise<Passage> {
    // Served, it would escape `deny` and its own counters, and be taken for a proxy on this machine.
    if (leftNoAddress(this.#framework.incoming(request).socket)) return 'gone'
    const above = this.#decisionOn(request)
    const outer = above?.receipt
    // Mounted twice on one request, a limiter still counts it once.
    if (outer && layersOf(outer).some(({ issuer }) => this.#instance.owns(issuer))) return 'go'

    const engine = this.#instance.beneath(outer?.issuer as Engine | undefined)
    const decision = this.#decide(engine, request, route, above)
    if (!isPending(decision)) return this.#respond(engine, decision, request, reply)
    return Promise.resolve(decision).then((decided) => {
      if (!hasLeft(this.#framework.incoming(request), this.#framework.outgoing(reply))) {
        return this.#respond(engine, decided, request, reply)
      }
      void decided.release()
      return 'gone'
    })
  }

  /** Puts the headers back just before they are sent, for a framework that is about to erase them. */
  restoreHeaders(request: Request, reply: Reply): void {
    const response = this.#framework.outgoing(reply)
    const decision = this.#decisionOn(request)
    if (!decision || response.headersSent) return
    onHeaders(response, () => {
      setHeaders(decision.receipt.issuer as Engine, decision, response)
      exposeHeaders(response)
    })
  }

  #decisionOn(request: Request): Verdict | undefined {
    const found = this.#framework.decision(request) as Verdict | null | undefined
    return found?.receipt ? found : undefined
  }

  #decide(
    engine: Engine,
    request: Request,
    route: RouteSpec | undefined,
    above: Verdict | undefined,
  ): MaybePromise<Verdict> {
    const incoming = this.#framework.incoming(request)
    const outer = above?.receipt
    const manner = isPreflight(incoming) ? 'preflight' : 'plain'
    const selection = this.#select(engine, request, manner, route, outer)
    const address = clientAddress(engine, this.#framework, request)
    const ip = address === undefined ? NO_ADDRESS : engine.group(address)
    const ask = (identity: Caller | undefined): Question => {
      const caller = engine.withTier(identity ? { ...identity, ip } : { ip })
      return { caller, selection, request, cost: undefined, manner, outer }
    }

    const ruling = engine.screen(address, selection)
    if (ruling) return engine.rule(ask(above?.caller), ruling)
    if (!engine.identifier || manner === 'preflight') return engine.decide(ask(undefined))
    // A layer above that found no one may not have asked, or may have run before the app's own sign-in.
    const known = above?.caller.id !== undefined && engine.identifier === engine.outer?.identifier
    const identity = known ? above.caller : engine.identifier(request, incoming.headers, ip)
    return andThen(identity, (found) => engine.decide(ask(found)))
  }

  #select(
    { policy }: Engine,
    request: Request,
    manner: Question['manner'],
    route: RouteSpec | undefined,
    outer: Receipt | undefined,
  ): Selection {
    const { method } = this.#framework.incoming(request)
    let selection = policy.unrouted
    if (manner === 'preflight') selection = policy.selectPreflight(this.#framework.target(request))
    else if (policy.routes.length > 0) selection = policy.select(method, this.#framework.target(request))
    if (!route || (manner === 'preflight' && !route.label.startsWith('OPTIONS '))) return selection
    if (!outer) return selection.with(policy.attach(route), true)

    // The layer above has charged the route's limits. What the rule drops or costs holds here too.
    const rule = this.#withoutLimits.get(route) ?? { ...route, limits: [] }
    this.#withoutLimits.set(route, rule)
    return selection.with(rule, true)
  }

  #respond(engine: Engine, decision: Verdict, request: Request, reply: Reply): MaybePromise<Passage> {
    const incoming = this.#framework.incoming(request)
    const response = this.#framework.outgoing(reply)
    this.#framework.setDecision(request, decision)

    if (!response.headersSent) {
      setHeaders(engine, decision, response)
      // CORS middleware may run after this, and set a list of its own.
      if (incoming.headers.origin !== undefined) onHeaders(response, () => exposeHeaders(response))
      else exposeHeaders(response)
    }
    if (!decision.allowed) return refuse(decision, request, response, engine)

    const receipt = decision.receipt
    if (receipt.awaitsEnd) {
      onEnd(incoming, response, (completed) => conclude(receipt, completed, response.statusCode))
      // Its slots are free again already, and the handler must not run without them.
      if (hasLeft(incoming, response)) return 'gone'
    }
    return decision.delayMs > 0 ? hold(decision.delayMs, incoming, response) : 'go'
  }
}

function setHeaders(engine: Engine, decision: Verdict, response: ServerResponse): void {
  if (decision.receipt.outer) clearHeaders(response)
  writeHeaders(decision, engine.options.headers, (name, value) => response.setHeader(name, value))
}

function refuse(decision: Verdict, request: unknown, response: ServerResponse, engine: Engine): MaybePromise<Passage> {
  if (response.headersSent) return cutOff(response)
  return andThen(refusalOf(decision, request, engine.options), (refusal) =>
    response.headersSent ? cutOff(response) : refusal,
  )
}

/** Too late for a status. Ending the response would pass for success, and leaving it open would hang the client. */
function cutOff(response: ServerResponse): Passage {
  if (!response.writableEnded) response.destroy()
  return 'gone'
}

/** An aborted request frees its slots and stays charged. */
function conclude(receipt: Receipt, completed: boolean, status: number): void {
  void receipt.release()
  if (!completed) return
  receipt.finish(status).catch((error) => {
    receipt.issuer.audience.warn('CALLBACK_FAILED', 'A "count" callback threw, so its request stays charged.', error)
  })
}

/** Keeps a request in a leaky bucket's queue until its turn, or until its client leaves. */
function hold(delayMs: number, incoming: IncomingMessage, response: ServerResponse): Promise<Passage> {
  return new Promise((resolve) => {
    const cancel = after(delayMs, () => resolve('go'))
    onEnd(incoming, response, () => {
      cancel()
      resolve('gone')
    })
  })
}
