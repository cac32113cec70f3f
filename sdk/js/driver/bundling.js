// The settings for jco's bundler. jco loads this module, in the project's folder.

import { writeFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { relative, resolve, sep } from "node:path";

import { ORIGINS } from "../src/stacks.js";
import { ORIGINS_FILE, SDK, STAGE } from "./places.js";
import { withUnicodeProperties } from "./unicode.js";

/** @type {Record<string, string>} */
const REPLACED = {
  fs: "src/guest/fs.js",
  "fs/promises": "src/guest/fs-promises.js",
  // There must be one copy of the SDK, however the package manager installed it.
  "@toolyard/sdk": "src/index.js",
};

const plugin = {
  name: "toolyard",

  /** @param {string} id */
  resolveId(id) {
    const name = id.replace(/^node:/, "");
    return Object.hasOwn(REPLACED, name) ? resolve(SDK, REPLACED[name]) : null;
  },

  /**
   * Adds each line's origin to the bundle, in place of the source map, which jco would refuse.
   * @this {{ parse(code: string): object }}
   * @param {unknown} _
   * @param {Record<string, any>} files
   */
  generateBundle(_, files) {
    for (const [name, file] of Object.entries(files)) {
      if (name.endsWith(".map")) delete files[name];
      if (file.type !== "chunk") continue;
      const origins = JSON.stringify(lineOrigins(file.code, new SourceMap(file.map)));
      writeFileSync(ORIGINS_FILE, origins);
      file.code = withUnicodeProperties(file.code, (code) => this.parse(code));
      file.code += `\nglobalThis.${ORIGINS} = ${JSON.stringify(origins)};\n`;
    }
  },
};

/**
 * @param {string} code
 * @param {SourceMap} map
 */
function lineOrigins(code, map) {
  return code.split("\n").map((text, line) => {
    const entry = map.findEntry(line, text.search(/\S|$/));
    if (!("originalSource" in entry) || entry.generatedLine !== line) return null;
    const file = relative(".", resolve(STAGE, entry.originalSource)).replaceAll(sep, "/");
    return `${file.replace(/.*node_modules\//, "")}:${entry.originalLine + 1}`;
  });
}

export default {
  plugins: [plugin],
  external: [/^toolyard:/],
  resolve: { mainFields: ["browser", "module", "main"], conditionNames: ["worker", "browser", "import", "default"] },
  // The engine has classes and async functions, so jco need not rewrite them into something slower.
  transform: { target: "es2022" },
  output: { dir: STAGE, sourcemap: "hidden" },
};
