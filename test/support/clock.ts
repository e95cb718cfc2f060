/** Noon on a Monday in mid-month, so that a test crosses a calendar boundary only when it means to. */
export const START = Date.UTC(2030, 0, 14, 12)

/** A clock for a store, which moves only when told to. */
export function testClock(start = START) {
  let now = start
  return Object.assign(() => now, {
    advance(ms: number) {
      now += ms
    },
    set(at: number) {
      now = at
    },
  })
}
