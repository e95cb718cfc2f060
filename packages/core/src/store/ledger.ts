import { type Budget, resize } from '../meters/budget.ts'
import { blank, cell } from '../meters/meter.ts'
import { BudgetMap } from './budget-map.ts'
import type { Clock } from './clock.ts'
import { Rows } from './rows.ts'
import { EXPIRY_CELL, type Now, Rank, Shelves } from './shelves.ts'
import type { Key, Reading } from './store.ts'
import { type Place, Table } from './table.ts'

/** After the expiry, a row holds the state's time and then the meter's cells; an override's row holds its count. */
const AT_CELL = 1
const STATE_CELL = 2
const COUNT_CELL = 1

/** More than one, so that sweeping outruns growth even where timers never get a turn. */
const SWEEP_PER_NEW_KEY = 2
const SWEEP_BEFORE_EVICTING = 8
const SWEEP_PER_TICK = 2000
const TICK_MS = 50
/** While there is plenty of room, a key stays this long after it expires: most callers are back sooner. */
const LINGER_MS = 5000

/** A reading that remembers where it came from, so that writing it back needs no second look-up. */
export interface Draft extends Reading, Place {
  readonly table: Table
}

/** States in this process's memory, with a cap on their number. */
export class Ledger {
  readonly #clock: Clock
  readonly #maxKeys: number
  readonly #onLoss: ((pinned: boolean) => void) | undefined
  readonly #now: Now = { steady: 0, wall: 0 }
  readonly #shelves = new Shelves(this.#now)
  readonly #rowsByWidth = new Map<number, Rows>()
  readonly #tables = new BudgetMap(({ budget }) => this.#newTable(budget))
  #readsWall = false
  #sizeAtBegin = 0
  #timer: NodeJS.Timeout | undefined

  constructor(clock: Clock, maxKeys: number, onLoss?: (pinned: boolean) => void) {
    this.#clock = clock
    this.#maxKeys = maxKeys
    this.#onLoss = onLoss
  }

  get size(): number {
    return this.#shelves.size
  }

  mayHold(budget: Budget): boolean {
    return this.#tables.has(budget.id)
  }

  /** Starts a batch: everything up to `end` happens at one instant, and no key is dropped under it. */
  begin(): void {
    this.#now.steady = this.#clock.steady()
    if (this.#readsWall) this.#readWall()
    this.#sizeAtBegin = this.#shelves.size
  }

  end(): void {
    const added = this.#shelves.size - this.#sizeAtBegin
    if (added > 0) this.#makeRoom(added)
  }

  /** The subject's state, advanced to now. Changes count only once they are written. */
  read(key: Key): Draft {
    const table = this.#tables.of(key)
    const budget = table.overrides ? this.#overridden(key, table.overrides) : key.budget
    const { meter } = budget
    const now = this.#nowFor(table)
    const draft = { budget, state: undefined, waitMs: 0, table, shelf: undefined, row: 0 } as unknown as Draft

    if (table.locate(key.subject, now, draft)) {
      const { rows } = table
      const cells = rows.page(draft.row)
      const offset = rows.offset(draft.row)
      const log = rows.logs.size === 0 ? undefined : rows.logs.get(draft.row)
      draft.state = meter.unpack(cells, offset + STATE_CELL, cell(cells, offset + AT_CELL), log)
    } else {
      draft.state = blank(meter, now)
    }
    // Time never runs backwards for a meter, except that calendar periods follow the wall clock both ways.
    const to = table.followsWall ? now : Math.max(now, draft.state.at)
    const steppedBack = to < draft.state.at
    meter.advance(draft.state, budget, to)
    // Left dated in the future, a spent quota would outlast the period that its caller is told to wait for.
    if (steppedBack) this.write(key, draft)
    return draft
  }

  write(key: Key, draft: Draft): void {
    const { table, budget, state } = draft
    const keepMs = budget.meter.keepMs(state, budget)
    if (keepMs === 0) {
      table.delete(key.subject, draft)
      return
    }

    table.file(key.subject, draft, rankOf(draft))
    const cells = table.rows.page(draft.row)
    const offset = table.rows.offset(draft.row)
    cells[offset + EXPIRY_CELL] = state.at + keepMs
    cells[offset + AT_CELL] = state.at
    budget.meter.pack(state, cells, offset + STATE_CELL)
    if (state.log) table.rows.logs.set(draft.row, state.log)
  }

  /** Replaces the subject's state with another store's reading, as a batch of its own. */
  copy(key: Key, { budget, state, waitMs }: Reading, overrideMs: number): void {
    // Most readings are clean penalty records, of which there is nothing to keep.
    if (budget === key.budget && !this.mayHold(budget) && budget.meter.keepMs(state, budget) === 0) return
    this.#now.steady = state.at
    this.#sizeAtBegin = this.#shelves.size
    const table = this.#tables.of(key)
    if (overrideMs > 0 || table.overrides) this.override(key, budget.lifted ? Infinity : budget.count, overrideMs)
    const draft: Draft = { budget, state, waitMs, table, shelf: undefined, row: 0 }
    draft.table.locate(key.subject, state.at, draft)
    this.write(key, draft)
    this.end()
  }

  /** Marks a subject as over its limit, which a flood of newcomers must not make the store forget. */
  protect(key: Key, draft: Draft): void {
    if (draft.shelf && draft.shelf.rank < Rank.refused) draft.table.file(key.subject, draft, Rank.refused)
  }

  /** Sets the subject's own count for `forMs`; 0 removes it. */
  override(key: Key, count: number, forMs: number): void {
    const table = this.#tables.of(key)
    if (forMs > 0) table.overrides ??= new Table(this.#shelves, this.#rowsOf(COUNT_CELL + 1), false)
    const { overrides } = table
    if (!overrides) return

    const place: Place = { shelf: undefined, row: 0 }
    overrides.locate(key.subject, this.#now.steady, place)
    if (forMs === 0) {
      overrides.delete(key.subject, place)
      return
    }
    overrides.file(key.subject, place, Rank.pinned)
    overrides.rows.page(place.row).set([this.#now.steady + forMs, count], overrides.rows.offset(place.row))
  }

  /** Stops sweeping until the next new key. */
  rest(): void {
    clearInterval(this.#timer)
    this.#timer = undefined
  }

  #overridden({ budget, subject }: Key, overrides: Table): Budget {
    const place: Place = { shelf: undefined, row: 0 }
    if (!overrides.locate(subject, this.#now.steady, place)) return budget
    return resize(budget, cell(overrides.rows.page(place.row), overrides.rows.offset(place.row) + COUNT_CELL))
  }

  #makeRoom(added: number): void {
    const shelves = this.#shelves
    this.#sweep(added * (shelves.size > this.#maxKeys ? SWEEP_BEFORE_EVICTING : SWEEP_PER_NEW_KEY))
    while (shelves.size > this.#maxKeys) {
      const lostRank = shelves.evict(this.#maxKeys)
      if (lostRank !== undefined) this.#onLoss?.(lostRank === Rank.pinned)
    }
    this.#timer ??= setInterval(() => this.#tick(), TICK_MS).unref()
  }

  #sweep(steps: number): void {
    this.#shelves.sweep(steps, this.size < this.#maxKeys / 2 ? LINGER_MS : 0)
  }

  #tick(): void {
    try {
      this.begin()
    } catch {
      // A broken clock is reported to the next request, which has someone to tell.
      return
    }
    this.#sweep(SWEEP_PER_TICK)
    if (this.#shelves.size === 0) this.rest()
  }

  #newTable({ meter, calendar }: Budget): Table {
    const followsWall = calendar !== undefined && this.#clock.wall !== undefined
    if (followsWall) {
      this.#readsWall = true
      this.#readWall()
    }
    return new Table(this.#shelves, this.#rowsOf(STATE_CELL + meter.width), followsWall)
  }

  #rowsOf(width: number): Rows {
    const rows = this.#rowsByWidth.get(width) ?? new Rows(width)
    this.#rowsByWidth.set(width, rows)
    return rows
  }

  #readWall(): void {
    this.#now.wall = this.#clock.wall?.() ?? this.#now.steady
  }

  #nowFor(table: Table): number {
    return table.followsWall ? this.#now.wall : this.#now.steady
  }
}

function rankOf({ budget, state, waitMs }: Draft): number {
  if (budget.meter.isPinned?.(state)) return Rank.pinned
  if (waitMs > 0) return Rank.refused
  const remaining = budget.meter.remaining(state, budget)
  if (remaining <= 0) return Rank.spent
  return remaining * 2 <= budget.capacity ? Rank.heavy : Rank.light
}
