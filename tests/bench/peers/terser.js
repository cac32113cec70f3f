// Minifies every script of a folder with terser's defaults, in one process, and prints the seconds
// that took, not counting start-up.
import { mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { minify_sync } from "terser";

const [from, to] = process.argv.slice(2);
const start = performance.now();
for (const file of readdirSync(from, { recursive: true }).filter((name) => name.endsWith(".js"))) {
  const { code } = minify_sync(readFileSync(join(from, file), "utf8"));
  mkdirSync(dirname(join(to, file)), { recursive: true });
  writeFileSync(join(to, file), code);
}
console.log((performance.now() - start) / 1000);
