import type { Reading } from './headers.ts'

/** A server's quota, as its headers describe it. Time is always an argument. */
export interface Quota {
  /** When the next call may go. */
  readyAt(): number
  /** Counts a call as sent. Call the result when it ends. */
  take(now: number): Settle
}

/** `reading` is missing if nothing can be learnt from the call. */
type Settle = (now: number, refused: boolean, reading?: Reading) => void

/** One unit of quota, borrowed by one call. */
interface Loan {
  /** When the unit is back: the reset that the call's response named, or an estimate until then. */
  backAt: number
  guessed?: boolean
  answered?: boolean
}

const MAX_LOANS = 1000
/** A slow response can arrive after its own reset, which must not read as a limit with no period. */
const MIN_PERIOD_MS = 1000
/** Beyond this, a second of rounding costs too little to risk a refusal for. */
const MAX_GUESSED_RESET_MS = 5000

/**
 * Headers do not name the algorithm, but one thing holds for windows, logs and buckets alike: what a call spent is
 * back by the reset in that call's own response. So once nothing remains, the next call waits for the earliest reset
 * among the calls that used the quota up, and its response tells how many may follow.
 */
export function createQuota(): Quota {
  let knownLimit: number | undefined
  let knownRemaining = Infinity
  /** The most room ever seen. A bucket's is its burst, which may be far below its limit. */
  let capacity = 1
  /** The longest reset ever seen. */
  let periodMs = 0
  let loans: Loan[] = []
  let inFlight = 0
  let sent = 0
  let lastSentAt = 0
  /** Calls up to this number overlapped the one that reported `knownRemaining`, so their news may be older. */
  let overlapping = 0
  let mayGuess = true

  /** The loan that the next call has to wait for, if there is no room. */
  const awaited = (): Loan | undefined =>
    knownRemaining > inFlight ? undefined : loans.slice(-capacity).sort((a, b) => a.backAt - b.backAt)[0]

  function learn(serial: number, limit: number | undefined, remaining: number, resetMs: number): void {
    if (limit !== knownLimit) {
      // Another limit is now the tightest, and the resets of the last one say nothing about it.
      knownLimit = limit
      capacity = periodMs = 0
      loans = loans.filter((loan) => !loan.answered)
    }
    capacity = Math.max(capacity, remaining + 1)
    periodMs = Math.max(periodMs, resetMs, MIN_PERIOD_MS)
    if (serial > overlapping || remaining < knownRemaining) {
      knownRemaining = remaining
      overlapping = sent
    }
  }

  return {
    readyAt() {
      const loan = awaited()
      if (!loan) return 0
      // Others may share the quota, so only an answer opens it wide. While answers are slow, keep to the average rate.
      return Math.max(loan.backAt, inFlight ? lastSentAt + periodMs / capacity : 0)
    },

    take(sentAt) {
      const testsGuess = awaited()?.guessed
      const serial = ++sent
      const loan: Loan = { backAt: sentAt + periodMs }
      if (loans.push(loan) > MAX_LOANS) loans.shift()
      inFlight++
      lastSentAt = sentAt

      return (now, refused, reading) => {
        const { limit, remaining, resetMs, retryAfterMs, rounded } = reading ?? {}
        const outstanding = (other: Loan) => other.answered && other.backAt > sentAt
        inFlight--
        if (refused && testsGuess) mayGuess = false

        if (remaining === undefined || resetMs === undefined) {
          loans = loans.filter((other) => other !== loan)
          // The last word on the quota has expired, and the calls now being made are not counted.
          if (reading && !loans.some(outstanding)) knownRemaining = Infinity
          return
        }
        learn(serial, limit, remaining, resetMs)
        // This reading already counts whatever was back when the call left.
        loans = loans.filter((other) => !other.answered || outstanding(other))
        const windowMs = mayGuess && rounded && limit === remaining + 1 ? guessWindowMs(resetMs) : 0
        loan.answered = true
        loan.guessed = windowMs > 0
        loan.backAt = now + (refused ? (retryAfterMs ?? resetMs) : windowMs || resetMs)
      }
    },
  }
}

/**
 * A one-second window that opens at 7.3 ends at 8.3 and is announced as 9, and waiting for that would halve the
 * rate. So the call that opens a short window takes it to last whole seconds, until one refusal proves otherwise.
 * Gives 0 for no guess.
 */
function guessWindowMs(resetMs: number): number {
  return resetMs > 0 && resetMs <= MAX_GUESSED_RESET_MS ? (Math.ceil(resetMs / 1000) - 1) * 1000 : 0
}
