import { type Reading, readHeaders } from './headers.ts'
import { admitThrough, type SharedLimiter } from './limiter.ts'
import { createQueue, type QueueRules, type Ticket } from './queue.ts'
import { createQuota } from './quota.ts'
import { refusalWaitMs } from './refusal.ts'

/** Decides when each call to one origin is sent, and learns from the responses. */
export interface Origin {
  /** Calls that have not returned to their caller. While there are any, the origin is not forgotten. */
  openCalls: number
  /** Makes one attempt when its turn comes. */
  send(ticket: Ticket, attempt: number, request: () => Promise<Response>): Promise<Answer>
}

export interface OriginSettings extends QueueRules {
  readonly maxWaitMs: number
  readonly pace: boolean
  readonly limiter: SharedLimiter | undefined
}

interface Answer {
  readonly response: Response
  /** Set if the response is a refusal whose wait is within `maxWait`. */
  readonly waitMs?: number
}

const MAX_RESUME_GAP_MS = 50
/** Rounding makes a one-minute window read as 61 s, which the default `maxWait` should still cover. */
const HOLD_TOLERANCE = 1.02

export function createOrigin(name: string, settings: OriginSettings): Origin {
  const { limiter, maxWaitMs, pace } = settings
  const quota = createQuota()
  const queue = createQueue(settings, limiter && admitThrough(limiter, name, maxWaitMs), readyAt)
  let pausedUntil = 0
  let spreadUntil = 0

  function readyAt(now: number): number {
    const roomAt = quota.readyAt()
    // The spent quota may be one route's. Rather than stall the others for that long, let the server decide.
    return Math.max(pausedUntil, roomAt - now > maxWaitMs * HOLD_TOLERANCE ? 0 : roomAt)
  }

  function pause(waitMs: number): void {
    pausedUntil = Math.max(pausedUntil, performance.now() + waitMs)
    spreadUntil = Math.max(spreadUntil, pausedUntil + waitMs)
  }

  /** After a pause, the calls that waited leave one by one, over no longer than the pause itself. */
  function spreadOut(now: number, behind: number): void {
    if (now < spreadUntil) pausedUntil = now + Math.min((spreadUntil - now) / (behind + 1), MAX_RESUME_GAP_MS)
    if (!behind) pausedUntil = spreadUntil = 0
  }

  return {
    openCalls: 0,
    send: (ticket, attempt, request) =>
      queue.run(ticket, async (now, behind) => {
        spreadOut(now, behind)
        const settle = quota.take(now)
        let paceBy: Reading | undefined
        let refused = false
        try {
          const response = await request()
          const reading = readHeaders(response.headers)
          const waitMs = refusalWaitMs(response.status, reading, attempt)
          refused = waitMs !== undefined
          // A cached response describes another time, and a gateway's error page says nothing by having no headers.
          const current = !Number(response.headers.get('age')) && (response.ok || reading.remaining !== undefined)
          if (pace && current) paceBy = reading

          if (waitMs === undefined || waitMs > maxWaitMs) return { response }
          pause(waitMs)
          return { response, waitMs }
        } finally {
          settle(performance.now(), refused, paceBy)
          // Not at once: a fetch that throws as it is called would have the queue recurse once for each waiting call.
          queueMicrotask(queue.advance)
        }
      }),
  }
}
