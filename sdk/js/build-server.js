// Builds an installed npm server, unchanged, into a component that is a WASI command. None of its code runs in Node.
//
//   node build-server.js --tools DIR --root DIR --entry FILE --out FILE [--anyway]
//
// The status is 3, with the reason on stdout, if the server needs what a component lacks and `--anyway` is not given.

import { parseArgs } from "node:util";

import { BuildError, say, Unsupported } from "./driver/report.js";
import { buildServer } from "./driver/server.js";

const text = /** @type {const} */ ({ type: "string" });

try {
  const options = {
    tools: text,
    root: text,
    entry: text,
    out: text,
    anyway: /** @type {const} */ ({ type: "boolean" }),
  };
  const { tools, root, entry, out, anyway = false } = parseArgs({ options }).values;
  if (!tools || !root || !entry || !out) throw new BuildError("give --tools, --root, --entry and --out");
  await buildServer({ tools, root, entry, out, anyway });
} catch (error) {
  if (!(error instanceof BuildError)) throw error;
  if (error instanceof Unsupported) console.log(error.message);
  else say(`error: ${error.message}`);
  process.exitCode = error instanceof Unsupported ? 3 : 1;
}
