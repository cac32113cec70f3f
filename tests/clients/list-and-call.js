// Lists the tools with an official client, and makes each of `calls`. Prints what came, or what it threw, as JSON.

import { connect } from "./mcp-connect.js";

const { calls = [], ...target } = JSON.parse(process.argv[2]);
const { client } = await connect(target);
const caught = (promise) => promise.catch((error) => ({ thrown: error.message }));

const list = await caught(client.listTools());
const results = await Array.fromAsync(calls, (params) => caught(client.callTool(params)));
console.log(JSON.stringify({ list, results }));
await client.close();
