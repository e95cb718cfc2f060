local RETRY_MS = 1000

local function waitMs(state, budget, amount)
  if amount > budget.capacity then
    return math.huge
  end
  return state.used + amount > budget.capacity and RETRY_MS or 0
end

return setmetatable({ waitMs = waitMs }, { __index = use('sliding-log') })
