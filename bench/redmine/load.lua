-- For wrk: sends the requests of the script at $ROUTES, and prints one line of figures.
-- With $RATE, it sends that many a second, evenly spaced.
dofile(os.getenv("ROUTES"))

local rate = tonumber(os.getenv("RATE"))
if rate then
  local ffi = require("ffi")
  ffi.cdef("int clock_gettime(int clock, long *time);")
  local time, slot = ffi.new("long[2]"), 0

  function delay()
    ffi.C.clock_gettime(1, time)
    local now = tonumber(time[0]) * 1e3 + tonumber(time[1]) / 1e6
    slot = math.max(slot + 1e3 / rate, now)
    return math.floor(slot - now + 0.5)
  end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format("%.2f requests/s (%d requests, %d failed); latency p50 %.2f ms, p90 %.2f ms, p99 %.2f ms",
    summary.requests / summary.duration * 1e6, summary.requests,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50) / 1e3, latency:percentile(90) / 1e3, latency:percentile(99) / 1e3))
end
