// Prints what a user of an npm package can see of it: its exports, their names, and what they compute.
// Usage, from the project that has it: node tour.js TOUR SPECIFIER...
import fs from "node:fs";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import { attempt } from "./tours/outcomes.js";
import sample from "./tours/sample.js";
import wide from "./tours/wide.js";

const isClass = (value) => Function.prototype.toString.call(value).startsWith("class");

function surface(value, depth = 3) {
  if (Object(value) !== value) return typeof value;
  const own = typeof value === "function" ? { name: value.name, length: value.length, class: isClass(value) } : {};
  if (depth === 0) return own;
  const keys = [...Object.keys(value), ...(Object.hasOwn(value, "prototype") ? ["prototype"] : [])];
  const member = (key) => surface(attempt(() => value[key]), depth - 1);
  return { ...own, members: Object.fromEntries(keys.sort().map((key) => [key, member(key)])) };
}

// `import()` resolves from the file that it is written in.
fs.writeFileSync("import.mjs", "export default (specifier) => import(specifier);");
const loaders = {
  require: createRequire(`${process.cwd()}/`),
  import: (await import(pathToFileURL("import.mjs"))).default,
};
const [name, ...specifiers] = process.argv.slice(2);
const seen = {};
for (const [way, load] of Object.entries(loaders)) {
  for (const specifier of specifiers) seen[`${way} ${specifier}`] = surface(await load(specifier));
}
for (const [way, load] of Object.entries(loaders)) {
  // For packages that are used through their default export.
  const whole = async (specifier) => (await load(specifier)).default ?? load(specifier);
  seen[`results by ${way}`] = await { ...sample, ...wide }[name](load, whole);
}
console.log(JSON.stringify(seen));
