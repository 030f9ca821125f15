-- wrk asks for the two routes in turn.
local count = 0
request = function()
  count = count + 1
  return wrk.format("GET", count % 2 == 0 and "/products" or "/reviews/" .. count)
end
