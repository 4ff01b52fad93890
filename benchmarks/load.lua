-- For wrk. Arguments: a method, a body, and a file of paths to take in turn.
local requests, turn = {}, 0

function init(args)
  local headers = { ["Content-Type"] = "application/json" }
  for path in io.lines(args[3]) do
    requests[#requests + 1] = args[2] == "" and wrk.format(args[1], path) or wrk.format(args[1], path, headers, args[2])
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration, latency:percentile(50), e.connect + e.read + e.write + e.status)
end
