import { hash } from 'node:crypto'
import amend from './lua/amend.lua'
import arithmetic from './lua/arithmetic.lua'
import driver from './lua/driver.lua'
import ledger from './lua/ledger.lua'
import main from './lua/main.lua'
import bucket from './lua/meters/bucket.lua'
import fixedWindow from './lua/meters/fixed-window.lua'
import log from './lua/meters/log.lua'
import penalty from './lua/meters/penalty.lua'
import slidingCounter from './lua/meters/sliding-counter.lua'
import slidingLog from './lua/meters/sliding-log.lua'
import slots from './lua/meters/slots.lua'
import override from './lua/override.lua'
import record from './lua/record.lua'
import upkeep from './lua/upkeep.lua'

/** A meter goes by the name of its twin in the core. */
const MODULES = {
  driver,
  record,
  ledger,
  arithmetic,
  bucket,
  'fixed-window': fixedWindow,
  upkeep,
  'sliding-counter': slidingCounter,
  'sliding-log': slidingLog,
  log,
  slots,
  penalty,
  amend,
  override,
}

/**
 * Redis has no `require`, and runs a script from the top on every call. So each file becomes a function that
 * `use(name)` runs when it is first needed, and a call pays only for the algorithms in it.
 */
export const SCRIPT: string = `
local loaded, use, request = {}, nil, nil
local function load(name)
${Object.entries(MODULES)
  .map(([name, source]) => `if name == '${name}' then\n${source}end`)
  .join('\n')}
end
function use(name)
  loaded[name] = loaded[name] or load(name)
  return loaded[name]
end
${main}`

export const SCRIPT_SHA: string = hash('sha1', SCRIPT)
