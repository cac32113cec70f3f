// One connection of the official client, with a host that is replaced between two calls that ask a question.
// The outage is longer than the client's own two tries to reopen its stream would last.
// Usage: across-a-restart.js URL KEY HOST_COMMAND...
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema, ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";

const [url, key, program, ...args] = process.argv.slice(2);

async function withHost(work) {
  const host = spawn(program, args, { stdio: ["ignore", "ignore", "pipe"] });
  try {
    for await (const line of createInterface(host.stderr)) if (line.includes("listening on")) break;
    await work();
  } finally {
    host.kill();
    await once(host, "exit");
  }
}

const requestInit = { headers: { Authorization: `Bearer ${key}` } };
const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit });
const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { name: "Ada" } }));
const seen = { answers: [], sessions: [], isNotified: false };
client.setNotificationHandler(ToolListChangedNotificationSchema, () => (seen.isNotified = true));

async function call() {
  const result = await client.callTool({ name: "conformance-test_input_required_result_elicitation" });
  seen.answers.push(result.content[0].text);
  seen.sessions.push(transport.sessionId);
}

await withHost(() => client.connect(transport).then(call));
await sleep(3000);
await withHost(async () => {
  await call();
  for (let tries = 0; tries < 60 && !seen.isNotified; tries++) {
    await client.callTool({ name: "conformance-test_trigger_tool_change" });
    await sleep(250);
  }
});
await client.close();
console.log(JSON.stringify(seen));
