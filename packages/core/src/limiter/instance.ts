import { isDeepStrictEqual } from 'node:util'
import { parseOptions } from '../config/fields.ts'
import { placedUnder, ruleSchema } from '../config/limit-schema.ts'
import { checkAttached, parseSettings } from '../config/schema.ts'
import type { RouteSpec, Settings } from '../config/settings.ts'
import { HeadgateError, show } from '../errors.ts'
import { createIdentifier, type Identifier } from '../identity/identifier.ts'
import { memoryStore } from '../store/memory.ts'
import type { Store } from '../store/store.ts'
import { Engine } from './engine.ts'
import { Audience, Listeners } from './events.ts'
import { Namespace } from './namespace.ts'
import type { Issuer, Receipt } from './receipt.ts'
import { joinStore, leaveStore } from './store-users.ts'
import { Turns } from './turns.ts'

/** Not `skip`, which is how an app leaves a route to that route's own limiter. */
function inherited(own: Settings, outer: Settings): Settings {
  return { ...own, allow: own.allow ?? outer.allow, options: { ...outer.options, ...own.options } }
}

/** What lasts through a limiter's life, while its engine is replaced by each update and each layer above. */
export class Instance {
  readonly listeners: Listeners = new Listeners()
  readonly turns: Turns = new Turns()
  /** The engine that served the latest request, and so the one that the limiter's own methods use. */
  engine: Engine
  #settings: Settings
  #standalone: Engine
  #byOuter = new WeakMap<Engine, Engine>()
  #identifier: Identifier | undefined
  readonly #store: Store
  readonly #borrowsStore: boolean
  readonly #audience = new Audience([this.listeners])
  readonly #namespace: Namespace
  readonly #attached: RouteSpec[] = []
  readonly #holding = new Set<Receipt>()

  /** With `mayBorrow`, a config that sets no store uses that of the limiter above it in a request. */
  constructor(config: unknown, mayBorrow: boolean) {
    const settings = parseSettings(config)
    this.#settings = settings
    this.#store = settings.store ?? memoryStore()
    this.#borrowsStore = mayBorrow && !settings.store
    this.#namespace = new Namespace(settings.name, this.#store, this.#borrowsStore, this.#audience.warn)
    this.#identifier = this.#newIdentifier(settings)
    this.#standalone = this.#newEngine()
    this.engine = this.#standalone
    joinStore(this.#store, this.#audience, this)
  }

  /** The engine for a request that has passed `outer` already, or no limiter at all. */
  beneath(outer: Engine | undefined): Engine {
    if (!outer) return this.#standalone
    let engine = this.#byOuter.get(outer)
    if (!engine) {
      engine = this.#newEngine(outer)
      this.#byOuter.set(outer, engine)
      joinStore(engine.store, engine.audience)
    }
    this.engine = engine
    return engine
  }

  /** Whether this is one of its engines, past or present. */
  owns({ holding }: Issuer): boolean {
    return holding === this.#holding
  }

  /** Takes in a rule that a framework keeps with its own route, such as `POST /export`. */
  attach(label: string, rule: unknown): RouteSpec {
    const root = ['routes', label, 'config', 'rateLimit']
    const spec = parseOptions(ruleSchema, rule, root)
    const route = { ...spec, label, limits: root.reduceRight((limits, key) => placedUnder(key, limits), spec.limits) }
    const namesakes = this.#attached.filter(({ limits }) => limits.some(({ name }) => name !== undefined))
    checkAttached(this.#settings, [...namesakes, route])
    this.#attached.push(route)
    this.engine.policy.attach(route)
    return route
  }

  update(config: unknown): void {
    const parsed = parseSettings(config)
    const refuse = (path: string, message: string): never => {
      throw new HeadgateError('INVALID_CONFIG', [
        { path, message: `${message} Leave it out, or create a new limiter.` },
      ])
    }
    const { name, options } = this.#settings
    if (parsed.store && parsed.store.identity !== this.#store.identity)
      refuse('store', 'cannot change, since usage is kept in it.')
    if (parsed.name !== undefined && parsed.name !== name)
      refuse('name', `cannot change from ${show(name)}, since usage is kept under it.`)
    const settings = { ...parsed, name }
    checkAttached(settings, this.#attached)

    // Keeping the identifier keeps its caches, and spares the app a look-up of every key at once.
    if (!isDeepStrictEqual(settings.options.identify, options.identify))
      this.#identifier = this.#newIdentifier(settings)
    const { outer } = this.engine
    this.#settings = settings
    this.#byOuter = new WeakMap()
    this.#standalone = this.#newEngine()
    this.engine = this.beneath(outer)
  }

  async close(): Promise<void> {
    await Promise.all([...this.#holding].map((receipt) => receipt.release()))
    this.#namespace.release()
    await leaveStore(this.#store, this.listeners, this)
  }

  #newIdentifier({ options }: Settings): Identifier | undefined {
    return options.identify && createIdentifier(options.identify, () => this.engine.store.now(), this.#audience.warn)
  }

  #newEngine(outer?: Engine): Engine {
    const own = this.#settings
    const lender = this.#borrowsStore ? outer : undefined
    const engine = new Engine({
      settings: outer ? inherited(own, outer.settings) : own,
      store: lender?.store ?? this.#store,
      audience: outer ? new Audience([this.listeners, ...outer.audience.members]) : this.#audience,
      identifier: own.options.identify ? this.#identifier : outer?.identifier,
      namespaceOf: lender ? this.#namespace.guestOf(lender.host, lender.store.shared) : this.#namespace.own,
      host: lender?.host ?? this.#namespace,
      outer,
      holding: this.#holding,
      slotFreed: this.turns.slotFreed,
    })
    for (const route of this.#attached) engine.policy.attach(route)
    return engine
  }
}
