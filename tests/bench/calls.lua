-- For wrk. The plan's lines are the body, text that every answer holds, the headers, and the tokens.
local requests, sent, threads = {}, 0, {}
wrong = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  local line = io.lines(args[1])
  local body, expected, headers = line(), line(), {}
  for name, value in line():gmatch("([^|:]+): ([^|]+)") do headers[name] = value end
  for token in line do
    headers["Authorization"] = "Bearer " .. token
    table.insert(requests, wrk.format("POST", nil, headers, body))
  end
  -- Without a `request` function, wrk sends one fixed request and runs no Lua.
  wrk.method, wrk.headers, wrk.body = "POST", headers, body
  if #requests > 1 then
    request = function()
      sent = sent + 1
      return requests[sent % #requests + 1]
    end
  end
  if args[2] == "check" then
    response = function(_, _, answer)
      if not answer:find(expected, 1, true) or answer:find('"isError":true', 1, true) then wrong = wrong + 1 end
    end
  end
end

function done(summary, latency)
  local errors = summary.errors
  local wrong = threads[1]:get("wrong") + errors.status + errors.connect + errors.read + errors.write + errors.timeout
  print(string.format('{"per_second":%f,"median_us":%d,"p99_us":%d,"wrong":%d}',
    summary.requests / summary.duration * 1e6, latency:percentile(50), latency:percentile(99), wrong))
end
