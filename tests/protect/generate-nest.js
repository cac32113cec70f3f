// Writes the application that `nest new` and `nest generate` make, and installs nothing.
// Usage: node generate-nest.js NODE_MODULES FOLDER
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";

const [installed, folder] = process.argv.slice(2);
const require = createRequire(path.join(installed, "@nestjs/schematics/"));
const { SchematicTestRunner } = require("@angular-devkit/schematics/testing");
const runner = new SchematicTestRunner("nest", require.resolve("./dist/collection.json"));

let tree = await runner.runSchematic("application", { name: "nest", directory: "." });
tree = await runner.runSchematic("resource", { name: "users", sourceRoot: "src", type: "rest", crud: true }, tree);
for (const kind of ["module", "guard", "interceptor"]) {
  tree = await runner.runSchematic(kind, { name: "orders", sourceRoot: "src", flat: false }, tree);
}
tree.visit((file, entry) => {
  fs.mkdirSync(path.dirname(folder + file), { recursive: true });
  fs.writeFileSync(folder + file, entry.content);
});
