// Loads each module in turn, and prints as JSON what it logged, what it exports, and what it threw.
// Usage: node run.js FILE...
import "reflect-metadata";
import { once } from "node:events";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import { formatWithOptions } from "node:util";

const require = createRequire(import.meta.url);
const seen = {};
let current;
console.log = (...values) => {
  current.printed.push(formatWithOptions({ depth: 8, breakLength: Infinity }, ...values));
};
process.on("uncaughtException", (error) => (current.threw = String(error)));

for (const file of process.argv.slice(2)) {
  current = seen[file] = { printed: [] };
  try {
    current.imported = Object.keys(await import(pathToFileURL(file)));
    if (file in require.cache) current.required = Object.keys(require(file)).sort();
  } catch (error) {
    current.threw = String(error);
  }
  // Whatever the module left running prints under its own name.
  setImmediate(() => {});
  await once(process, "beforeExit");
}
process.stdout.write(JSON.stringify(seen));
