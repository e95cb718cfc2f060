/** What one caller has spent within the window, and the most that it ever was. */
export interface Gauge {
  level: number
  peak: number
}

export interface PeakSpread {
  readonly median: number
  readonly p99: number
  readonly max: number
  /** The smallest count per window that refuses nothing of 99.9% of the callers. */
  readonly spares999: number
}

/** A sliding window over every gauge. One queue serves them all, so a caller who has left costs two numbers. */
export class Window {
  readonly ms: number
  #times: number[] = []
  #costs: number[] = []
  #gauges: Gauge[] = []
  #head = 0

  constructor(ms: number) {
    this.ms = ms
  }

  /** `at` never goes back. An entry leaves exactly one window after it came, as in a sliding log. */
  add(gauge: Gauge, cost: number, at: number): void {
    this.#dropUntil(at - this.ms)
    gauge.level += cost
    if (gauge.level > gauge.peak) gauge.peak = gauge.level
    this.#times.push(at)
    this.#costs.push(cost)
    this.#gauges.push(gauge)
  }

  #dropUntil(at: number): void {
    for (; (this.#times[this.#head] ?? Infinity) <= at; this.#head++) {
      const gauge = this.#gauges[this.#head] as Gauge
      gauge.level -= this.#costs[this.#head] as number
    }
    if (this.#head < 1024 || this.#head * 2 < this.#times.length) return
    this.#times = this.#times.slice(this.#head)
    this.#costs = this.#costs.slice(this.#head)
    this.#gauges = this.#gauges.slice(this.#head)
    this.#head = 0
  }
}

/** Percentiles by nearest rank, so that each is some caller's real peak. */
export function spreadOf(gauges: Iterable<Gauge>): PeakSpread {
  const peaks = Float64Array.from(gauges, ({ peak }) => peak).sort()
  const at = (perMille: number): number => peaks[Math.ceil((peaks.length * perMille) / 1000) - 1] ?? 0
  return { median: at(500), p99: at(990), max: at(1000), spares999: at(999) }
}
