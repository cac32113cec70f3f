// Other plugins' tools, used as the caller.

/** @import { Calls } from "../types/index.js" */

import { host } from "./host.js";
import { encode } from "./results.js";

/** @type {Calls} */
export const calls = {
  list: () => host().listTools(),
  describe: (name) => host().describeTool(name),
  call: (name, args = {}) => host().callTool(name, encode(args)),

  forward(name, args = {}) {
    host().forward(name, encode(args));
    return { content: [] };
  },
};
