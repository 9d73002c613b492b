-- For wrk: posts the lines of a file by turns, and prints the totals as the last line.
local requests, sent = {}, 0

function init(arguments)
  local headers = { ["Content-Type"] = "application/json", ["Accept"] = arguments[2] }
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, headers, body)
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local errors = 0
  for _, count in pairs(summary.errors) do
    errors = errors + count
  end
  print(summary.requests, errors, summary.duration, latency:percentile(50), latency:percentile(99))
end
