// Builds the JavaScript or TypeScript project in the current folder into a component: `node build.js OUT.wasm`.

import { build } from "./driver/component.js";
import { BuildError, say } from "./driver/report.js";

try {
  const [major, minor] = process.versions.node.split(".").map(Number);
  // These are the releases that jco's bundler runs on.
  if (!(major > 22 || (major === 22 && minor >= 12) || (major === 20 && minor >= 19))) {
    throw new BuildError(`building a plugin needs Node 20.19, 22.12 or later, and this is ${process.version}`);
  }
  if (process.argv.length !== 3) throw new BuildError("give the file to write: node build.js OUT.wasm");
  build(process.argv[2]);
} catch (error) {
  if (!(error instanceof BuildError)) throw error;
  say(`error: ${error.message}`);
  process.exitCode = 1;
}
