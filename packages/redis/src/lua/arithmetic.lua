local MAX_SAFE_INTEGER = 9007199254740991

local arithmetic = { MAX_USED = 4e15, MAX_WAIT_MS = 1e13 }

-- Long multiplication, one bit of b at a time, with the remainder kept below the divisor.
local function divideWide(a, b, extra, divisor)
  local rest = a % divisor
  local whole = (a - rest) / divisor
  local quotient, remainder, bit = 0, 0, 2 ^ 52
  while bit >= 1 do
    quotient, remainder = quotient * 2, remainder * 2
    if remainder >= divisor then
      quotient, remainder = quotient + 1, remainder - divisor
    end
    if b >= bit then
      b, quotient, remainder = b - bit, quotient + whole, remainder + rest
      if remainder >= divisor then
        quotient, remainder = quotient + 1, remainder - divisor
      end
    end
    bit = bit / 2
  end
  local total = remainder + extra
  remainder = total % divisor
  return quotient + (total - remainder) / divisor, remainder
end

-- The quotient and the remainder of (a * b + extra) / divisor, exact even where the product is beyond 2^53.
function arithmetic.divide(a, b, extra, divisor)
  local total = a * b + extra
  if total > MAX_SAFE_INTEGER then
    return divideWide(a, b, extra, divisor)
  end
  local remainder = total % divisor
  return (total - remainder) / divisor, remainder
end

return arithmetic
