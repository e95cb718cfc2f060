import type { Limiter } from '@headgate/core'
import { openTelemetry } from '@headgate/metrics/opentelemetry'
import { prometheus } from '@headgate/metrics/prometheus'
import { DataPointType, MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics'
import { Registry } from 'prom-client'

export interface Sample {
  /** In Prometheus's spelling, whichever library it came from. */
  name: string
  labels: Record<string, unknown>
  value: number
}

export class OnDemandReader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

export async function samplesOf(reader: MetricReader): Promise<Sample[]> {
  const { resourceMetrics, errors } = await reader.collect()
  if (errors.length > 0) throw errors[0]
  return resourceMetrics.scopeMetrics
    .flatMap((scope) => scope.metrics)
    .flatMap((metric) => {
      const name = metric.descriptor.name.replaceAll('.', '_') + (metric.descriptor.unit === 's' ? '_seconds' : '')
      const suffix = metric.dataPointType === DataPointType.SUM ? '_total' : ''
      return metric.dataPoints.flatMap(({ attributes: labels, value }) =>
        typeof value === 'number'
          ? { name: name + suffix, labels, value }
          : [
              { name: `${name}_count`, labels, value: value.count },
              { name: `${name}_sum`, labels, value: value.sum ?? 0 },
            ],
      )
    })
}

function destination(report: (limiter: Limiter, options?: object) => () => void, samples: () => Promise<Sample[]>) {
  /** A metric's series that are not zero, each keyed by its labels in alphabetical order. */
  async function series(metric: string, { zeros = false } = {}) {
    const found = (await samples()).filter(({ name, value }) => name === `headgate_${metric}` && (zeros || value))
    const keyOf = ({ labels }: Sample) =>
      Object.entries(labels)
        .sort()
        .map((pair) => pair.join('='))
        .join(' ')
    return Object.fromEntries(found.map((sample) => [keyOf(sample), sample.value]))
  }
  return { report, samples, series }
}

/** Each real library behind one face, so that one suite holds both to the same numbers. */
export const libraries = [
  {
    name: 'prom-client',
    create() {
      const registry = new Registry()
      return destination(
        (limiter, options) => prometheus(limiter, { registry, ...options }),
        async () =>
          (await registry.getMetricsAsJSON()).flatMap(({ name, values }) =>
            values.map((each) => ({ ...each, name: (each as { metricName?: string }).metricName ?? name })),
          ),
      )
    },
  },
  {
    name: 'OpenTelemetry',
    create() {
      const reader = new OnDemandReader()
      const meter = new MeterProvider({ readers: [reader] }).getMeter('test')
      return destination(
        (limiter, options) => openTelemetry(limiter, { meter, ...options }),
        () => samplesOf(reader),
      )
    },
  },
]
