// Runs the `conformance` fixture's tasks with npm's client. Prints how each ended as JSON.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { url, ...program } = JSON.parse(process.argv[2]);
const tasks = new TasksClientExtension();
const options = { capabilities: { elicitation: {} }, versionNegotiation: { mode: "auto" }, extensions: [tasks] };
const client = new Client({ name: "test", version: "1" }, options);
await client.connect(url ? new StreamableHTTPClientTransport(new URL(url)) : new StdioClientTransport(program));

async function run(name, input, meanwhile = () => {}) {
  const { task } = await tasks.callTool({ name, arguments: input });
  return tasks.waitFor(task.taskId, { pollIntervalMs: 20, onUpdate: meanwhile });
}

// One at a time, so that the task is left with a question still open.
async function answerOne({ taskId, inputRequests = {} }) {
  const [key] = Object.keys(inputRequests);
  if (key) await tasks.update(taskId, { [key]: { action: "accept", content: { name: "Ada", confirm: true } } });
}

const seen = {
  plain: await tasks.callTool({ name: "greet", arguments: { name: "Ada" } }),
  asking: await run("multi_input", {}, answerOne),
  cancelled: await run("slow_compute", { seconds: 600 }, ({ taskId }) => tasks.cancel(taskId)),
  crashed: await run("protocol_error_job", {}),
};

console.log(JSON.stringify(seen));
await client.close();
