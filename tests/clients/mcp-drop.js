// Connects, drops a plugin into the running host, waits to be told, and calls it. Prints what it saw as JSON.

import { copyFileSync } from "node:fs";
import { MODERN, connect } from "./mcp-connect.js";

const target = JSON.parse(process.argv[2]);
const { client, heard } = await connect(target);
const names = async () => (await client.listTools()).tools.map((tool) => tool.name);

const before = await names();
if (target.revision === MODERN) await client.listen({ toolsListChanged: true });
const changed = heard("tools/list_changed");
copyFileSync(target.from, target.to);
await changed;
const after = await names();
const result = await client.callTool({ name: "echo-echo", arguments: { text: "héllo\n🌍" } });

console.log(JSON.stringify({ before, after, result }));
await client.close();
