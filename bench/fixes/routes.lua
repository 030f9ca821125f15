local paths, turn = { "/books", "/prices", "/shelves", "/reviews", "/loans" }, 0

request = function()
  turn = turn % #paths + 1
  return wrk.format("GET", paths[turn])
end
