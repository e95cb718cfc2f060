import type { Log } from './log.ts'
import type { LoggedRequest } from './request.ts'

const byTime = (a: LoggedRequest, b: LoggedRequest): number => a.at - b.at

/**
 * The requests of all the logs in order of time, a batch at a time. It always reads the log that is furthest behind,
 * and so holds little more than the span that lines may be out of order by. Ties keep the order of logs and lines.
 */
export async function* inOrder(logs: readonly Log[]): AsyncGenerator<LoggedRequest[]> {
  const lanes = logs.map((log) => ({ log, held: [] as LoggedRequest[] }))
  const furthestBehind = () => lanes.reduce((a, b) => (b.log.horizon < a.log.horizon ? b : a))
  const heldCount = (): number => lanes.reduce((sum, { held }) => sum + held.length, 0)
  let heldBefore = 0

  for (let lane = furthestBehind(); lane.log.horizon < Infinity; ) {
    await lane.log.read(lane.held)
    lane = furthestBehind()
    const { horizon } = lane.log
    // Sorting only once the pile has grown by half keeps the work in proportion to the lines.
    if (horizon < Infinity && heldCount() < 1.5 * heldBefore) {
      yield []
      continue
    }
    const ready = lanes.map(({ held }) => {
      const firstUnsettled = held.sort(byTime).findIndex(({ at }) => at >= horizon)
      return held.splice(0, firstUnsettled === -1 ? held.length : firstUnsettled)
    })
    heldBefore = heldCount()
    yield ready.length === 1 ? (ready[0] as LoggedRequest[]) : ready.flat().sort(byTime)
  }
}
