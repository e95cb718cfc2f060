import type { Limiter, LimiterEvents, Outcome, StoreStatus } from '@headgate/core'
import type { GaugeMetric, HistogramMetric, Labels, Metric } from './catalog.ts'
import * as catalog from './catalog.ts'
import { boundedLabels } from './labels.ts'
import { invalid } from './options.ts'

/** What a metrics library has to provide. */
export interface Backend {
  counter(metric: Metric): (labels: Labels, amount: number) => void
  histogram(metric: HistogramMetric): (labels: Labels, value: number) => void
  /** `read` is for each collection, and gives a value for each limiter name. */
  gauge(metric: GaugeMetric, read: () => Map<string, number>): void
}

/** Reports on a limiter under a name, until the result is called. */
export type Reporter = (limiter: Watched, name: string) => () => void

type Watched = Pick<Limiter<never>, 'on' | 'off' | 'storeStatus'>
type Listeners = { [Name in keyof LimiterEvents]?: (event: LimiterEvents[Name]) => void }

const OUTCOMES: Outcome[] = ['allowed', 'exempt', 'limited', 'oversized', 'blocked', 'banned', 'unavailable']
const MERGE = { min: Math.min, sum: (a: number, b: number) => a + b }

/** Makes the metrics once, for any number of limiters. */
export function createReporter(backend: Backend): Reporter {
  const names = new Map<Watched, string>()
  const listenersFor = countEvents(backend)

  function gauge(metric: GaugeMetric, read: (status: StoreStatus) => number): void {
    backend.gauge(metric, () => {
      const values = new Map<string, number>()
      for (const [limiter, name] of names) {
        const [value, other] = [read(limiter.storeStatus()), values.get(name)]
        values.set(name, other === undefined ? value : MERGE[metric.merge](value, other))
      }
      return values
    })
  }
  // Asked for, not listened to: a listener for "store-down" would silence the limiter's own log of an outage.
  gauge(catalog.STORE_UP, ({ up }) => Number(up))
  gauge(catalog.STORE_KEYS, ({ keys }) => keys)

  return (limiter, name) => {
    if (names.has(limiter)) throw invalid('limiter', 'is reported here already, and would be counted twice.')
    names.set(limiter, name)
    const listeners = Object.entries(listenersFor(name)) as [keyof LimiterEvents, (event: unknown) => void][]
    for (const [event, listener] of listeners) limiter.on(event, listener)

    return () => {
      // A second call must not end a later report on the same limiter.
      if (listeners.length > 0) names.delete(limiter)
      for (const [event, listener] of listeners.splice(0)) limiter.off(event, listener)
    }
  }
}

function countEvents(backend: Backend): (limiter: string) => Listeners {
  const decisions = backend.counter(catalog.DECISIONS)
  const refusals = backend.counter(catalog.REFUSALS)
  const shadowRefusals = backend.counter(catalog.SHADOW_REFUSALS)
  const nearLimit = backend.counter(catalog.NEAR_LIMIT)
  const penalties = backend.counter(catalog.PENALTIES)
  const storeErrors = backend.counter(catalog.STORE_ERRORS)
  const storeDuration = backend.histogram(catalog.STORE_DURATION)
  const labelsOf = boundedLabels()

  return (limiter) => {
    // A series that first appears at 1 shows no increase, so those that are known beforehand start at 0.
    for (const outcome of OUTCOMES) decisions({ limiter, outcome }, 0)
    for (const outcome of ['blocked', 'banned']) penalties({ limiter, outcome }, 0)
    storeErrors({ limiter }, 0)

    return {
      allowed: ({ decision: { outcome } }) => decisions({ limiter, outcome }, 1),
      refused(event) {
        const { outcome } = event.decision
        decisions({ limiter, outcome }, 1)
        refusals({ ...labelsOf(limiter, event), outcome }, 1)
      },
      'shadow-refused': (event) => shadowRefusals(labelsOf(limiter, event), 1),
      'near-limit': (event) => nearLimit(labelsOf(limiter, event), 1),
      blocked: () => penalties({ limiter, outcome: 'blocked' }, 1),
      banned: () => penalties({ limiter, outcome: 'banned' }, 1),
      // Calls fail at once while the store is known to be down, and would make an outage look fast.
      'store-call': ({ failed, durationMs }) =>
        failed ? storeErrors({ limiter }, 1) : storeDuration({ limiter }, durationMs / 1000),
    }
  }
}
