-- The operations that do not depend on the rest of the decision. Returns the wait and the cells.
return function(entry, meter, budget, now, a, b, c, d, e)
  -- `time` is when the amount was spent, or how long a ban lasts.
  local op, amount, time = entry.op, entry.amount, entry.time
  if op == 'charge' then
    return 0, meter.add(budget, now, amount, time, a, b, c)
  elseif op == 'refund' then
    return 0, meter.remove(budget, now, amount, time, a, b, c)
  elseif op == 'strike' then
    -- Judged first, so that the sender can tell a block that this strike began from one already running.
    return meter.waitMs(budget, now, amount, a, b, c, d, e), meter.add(budget, now, amount, now, a, b, c, d, e)
  elseif op == 'reset' and meter.clear then
    return 0, meter.clear(budget, a, b, c)
  elseif op == 'reset' then
    return 0, 0, 0, 0, d and 0, e and 0
  elseif op == 'grant' then
    return 0, meter.grant(amount, a, b, c)
  elseif op == 'ban' then
    return 0, meter.ban(time, a, b, c)
  end
end
