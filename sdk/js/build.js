// Builds the JavaScript or TypeScript project in the current folder into a component: `node build.js OUT.wasm`.

import { build } from "./driver/component.js";
import { BuildError, say } from "./driver/report.js";

try {
  if (process.argv.length !== 3) throw new BuildError("give the file to write: node build.js OUT.wasm");
  await build(process.argv[2]);
} catch (error) {
  if (!(error instanceof BuildError)) throw error;
  say(`error: ${error.message}`);
  process.exitCode = 1;
}
