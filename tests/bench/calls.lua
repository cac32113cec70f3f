-- For wrk. The plan's lines are the body, text that every answer holds, the headers,
-- and then a token and a tool for each request.
local requests, sent, threads = {}, 0, {}
wrong = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  local line = io.lines(args[1])
  local template, expected, headers = line(), line(), wrk.headers
  for name, value in line():gmatch("([^|:]+): ([^|]+)") do headers[name] = value end
  for turn in line do
    local token, tool = turn:match("(%S+) (%S+)")
    headers["Authorization"], headers["Mcp-Name"] = "Bearer " .. token, tool
    -- Without a `request` function, wrk sends this one request and runs no Lua.
    wrk.method, wrk.body = "POST", (template:gsub("TOOL_NAME", tool, 1))
    table.insert(requests, wrk.format())
  end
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
  print(string.format('{"calls":%d,"per_second":%f,"median_us":%d,"p99_us":%d,"wrong":%d}',
    summary.requests, summary.requests / summary.duration * 1e6, latency:percentile(50), latency:percentile(99), wrong))
end
