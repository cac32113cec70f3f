// Gives the bundle what the engine lacks of Unicode: the tables, and `\p{…}`, which src/unicode.js explains.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";

import { MAKE_REGEXP, PROPERTIES } from "../src/unicode.js";
import { everyCharacter, ranges } from "../tables/characters.js";
import { SDK } from "./places.js";
import { allNodes, edited } from "./syntax.js";
import { importTool, keep, keptFile } from "./tools.js";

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
    const { rewriteUnicodePropertyEscapes } = await importTool("@bytecodealliance/jco/dist/engine-compat.js");
    const changed = rewriteUnicodePropertyEscapes(code, id);
    // Every line keeps its number, and a null map tells the bundler that nothing has moved.
    return changed ? { code: changed, map: null } : null;
  },
};

/** The values of tables/index.js, as a module. They take seconds to work out, so they are kept with the build tools. */
async function tablesModule() {
  const folders = [join(SDK, "tables"), join(SDK, "src/locale")];
  const sources = folders.flatMap((folder) => readdirSync(folder).map((name) => readFileSync(join(folder, name))));
  const file = keptFile("tables", sources);
  if (!existsSync(file)) {
    const tables = Object.entries(await import("../tables/index.js"));
    keep(file, tables.map(([name, value]) => `export const ${name} = ${JSON.stringify(value)};\n`).join(""));
  }
  return readFileSync(file, "utf8");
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
  const head = `globalThis.${PROPERTIES} = ${JSON.stringify(properties)}; globalThis.${MAKE_REGEXP} = RegExp;`;
  const calls = allNodes(parse(code)).filter((node) => node.callee?.name === "RegExp");
  /** @type {import("./syntax.js").Edit[]} */
  const edits = calls.map(({ callee }) => [callee, MAKE_REGEXP]);
  return head + edited(code, edits);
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
