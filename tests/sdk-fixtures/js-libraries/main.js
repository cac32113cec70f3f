// One tool for each library. A client's tool takes the URL of a mock of its API.

import { Plugin } from "@toolyard/sdk";

import { CLIENTS } from "./clients.js";
import { LIBRARIES } from "./libraries.js";

const plugin = new Plugin();
export default plugin;

for (const [name, use] of Object.entries({ ...LIBRARIES, ...CLIENTS })) {
  plugin.registerTool(name, { inputSchema: { type: "object" } }, async ({ url }) => JSON.stringify(await use(url)));
}
