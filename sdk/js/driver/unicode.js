// Gives the bundle what the engine lacks of Unicode: the tables, and `\p{…}`, which src/unicode.js explains.

import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";

import { MAKE_REGEXP, PROPERTIES } from "../src/unicode.js";
import { everyCharacter, ranges } from "../tables/characters.js";
import { JCO, SDK, TOOLS } from "./places.js";

const TABLES = join(SDK, "tables/index.js");

/** For the bundler. It must come before jco's own plugins. */
export const unicodePlugin = {
  name: "toolyard-unicode",

  /** @param {string} id */
  load: (id) => (resolve(id) === TABLES ? tablesModule() : null),

  /**
   * Writes out the properties in literals. jco would, but it would also drop the module's source map.
   * @param {string} code
   * @param {string} id
   */
  async transform(code, id) {
    if (!/\\[pP]\{/.test(code)) return null;
    const { rewriteUnicodePropertyEscapes } = await import(pathToFileURL(join(JCO, "dist/engine-compat.js")).href);
    const changed = rewriteUnicodePropertyEscapes(code, id);
    // Every line keeps its number, and a null map tells the bundler that nothing has moved.
    return changed ? { code: changed, map: null } : null;
  },
};

/** The values of tables/index.js, as a module. They take seconds to work out, so they are kept with the build tools. */
async function tablesModule() {
  const hash = createHash("sha256").update(JSON.stringify(process.versions));
  for (const folder of [join(SDK, "tables"), join(SDK, "src/locale")]) {
    for (const name of readdirSync(folder)) hash.update(readFileSync(join(folder, name)));
  }
  const kept = join(TOOLS, `tables-${hash.digest("hex").slice(0, 16)}.js`);
  if (!existsSync(kept)) {
    const tables = Object.entries(await import("../tables/index.js"));
    const code = tables.map(([name, value]) => `export const ${name} = ${JSON.stringify(value)};\n`).join("");
    // Another build may share the tools, and must not read half a file.
    writeFileSync(`${kept}.${process.pid}`, code);
    renameSync(`${kept}.${process.pid}`, kept);
  }
  return readFileSync(kept, "utf8");
}

/**
 * `code`, changed so that the Unicode properties which it names work. Every line keeps its number.
 * @param {string} code
 * @param {(code: string) => object} parse Gives an ESTree.
 */
export function withUnicodeProperties(code, parse) {
  const escapes = [...new Set(code.match(/\\[pP]\{[\w=]+\}/g))].filter(isKnown);
  if (escapes.length === 0) return code;
  const everything = everyCharacter();
  const properties = Object.fromEntries(escapes.map((escape) => [escape, ranges(escape, everything)]));
  // Modules that run before the SDK has set its stand-in get the engine's own.
  let changed = `globalThis.${PROPERTIES} = ${JSON.stringify(properties)}; globalThis.${MAKE_REGEXP} = RegExp;`;
  let copied = 0;
  for (const { start, end } of callees(parse(code))) {
    changed += code.slice(copied, start) + MAKE_REGEXP;
    copied = end;
  }
  return changed + code.slice(copied);
}

/** @param {string} escape */
function isKnown(escape) {
  try {
    new RegExp(escape, "u");
    return true;
  } catch {
    return false;
  }
}

/**
 * Where each call of `RegExp` names it, in order.
 * @param {object} tree
 * @returns {{ start: number, end: number }[]}
 */
function callees(tree) {
  const found = [];
  /** @type {any[]} */
  const pending = [tree];
  while (pending.length > 0) {
    const node = pending.pop();
    if (node.callee?.name === "RegExp") found.push(node.callee);
    for (const child of Object.values(node)) {
      if (typeof child === "object" && child !== null) pending.push(child);
    }
  }
  return found.sort((a, b) => a.start - b.start);
}
