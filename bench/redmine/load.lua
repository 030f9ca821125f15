-- For wrk: sends the requests of the script at $ROUTES, and prints one line of figures.
-- With $RATE, it sends that many a second, at random.
-- With $SETTLE, the rate leaves out that many seconds at the start.
dofile(os.getenv("ROUTES"))

local ffi = require("ffi")
ffi.cdef("int clock_gettime(int clock, long *time);")
local time = ffi.new("long[2]")

local function now_ms()
  ffi.C.clock_gettime(1, time)
  return tonumber(time[0]) * 1e3 + tonumber(time[1]) / 1e6
end

local settle, loader = tonumber(os.getenv("SETTLE")) or 0, nil
early = 0
function setup(thread) loader = thread end

if settle > 0 then
  local settled = now_ms() + settle * 1e3
  function response()
    if now_ms() < settled then early = early + 1 end
  end
end

local rate = tonumber(os.getenv("RATE"))
if rate then
  local slot = 0

  function delay()
    local now = now_ms()
    slot = math.max(slot - math.log(1 - math.random()) * 1e3 / rate, now)
    return math.floor(slot - now + 0.5)
  end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format("%.2f requests/s (%d requests, %d failed); latency p50 %.2f ms, p90 %.2f ms, p99 %.2f ms",
    (summary.requests - loader:get("early")) / (summary.duration / 1e6 - settle), summary.requests,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50) / 1e3, latency:percentile(90) / 1e3, latency:percentile(99) / 1e3))
end
