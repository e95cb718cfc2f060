local RETRY_MS = 1000

local function waitMs(budget, _, amount, used)
  if amount > budget.capacity then
    return math.huge
  end
  return used + amount > budget.capacity and RETRY_MS or 0
end

return setmetatable({ waitMs = waitMs }, { __index = use('sliding-log') })
