/** Redis's clock as known from its replies: never ahead of it, and behind by the quickest trip back so far. */
export class RemoteClock {
  #offset = Date.now() - performance.now()

  now(): number {
    return Math.floor(performance.now() + this.#offset)
  }

  /** Takes in the time on a reply that has just arrived. `sentAt` is on `performance.now()`. */
  learn(redisNow: number, sentAt: number): void {
    const [atLeast, atMost] = [redisNow - performance.now(), redisNow + 1 - sentAt]
    if (this.#offset < atLeast || this.#offset > atMost) this.#offset = atLeast
  }
}
