-- The operations that do not depend on the rest of the batch.
local ledger = use('ledger')

local BLANK = { 0, 0, 0, 0, 0 }
local OVERRIDE = {
  width = 1,
  pack = function(override, cells, i)
    cells[i] = override.count
  end,
}

local amend = {}

function amend.charge(entry, meter, state)
  meter.add(state, state.budget, entry.amount, entry.at)
end

function amend.refund(entry, meter, state)
  meter.remove(state, state.budget, entry.amount, entry.at)
end

function amend.strike(entry, meter, state)
  state.waitMs = meter.waitMs(state, state.budget, entry.amount)
  meter.add(state, state.budget, entry.amount, state.at)
end

function amend.reset(_, meter, state)
  if meter.clear then
    meter.clear(state)
  else
    meter.unpack(state, BLANK, 1)
  end
end

function amend.grant(entry, meter, state)
  meter.grant(state, entry.amount)
end

function amend.override(entry, _, state)
  local subject, id, count = state.subject, -entry.budget.id, entry.amount
  ledger.write(subject, (ledger.find(subject.cells, id)), id, OVERRIDE, { at = request.now, count = count }, entry.forMs)
  subject.overridden = true
  state.override = entry.forMs > 0 and { count = count, leftMs = entry.forMs }
  state.budget = state.override and use('budget').resize(entry.budget, count) or entry.budget
end

function amend.ban(entry, meter, state)
  meter.ban(state, entry.forMs)
end

return amend
