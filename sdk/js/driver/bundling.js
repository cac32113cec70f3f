// Bundles a program with Node's modules into the one file that the engine runs.

/** @import { Module } from "./needs.js" */
/** @import { Layout } from "./sources.js" */

import { stripVTControlCharacters } from "node:util";

import { builtinsPlugin, isOurs } from "./builtins.js";
import { unmetNeeds } from "./needs.js";
import { STAGE } from "./places.js";
import { BuildError } from "./report.js";
import { sourcesPlugin } from "./sources.js";
import { importTool } from "./tools.js";
import { unicodePlugin, withUnicodeProperties } from "./unicode.js";

/**
 * @typedef {object} Settings
 * @property {string} entry The module that has the component's exports.
 * @property {Layout} layout
 * @property {Record<string, any>} input More of the bundler's input options.
 * @property {object} output More of its output options.
 */

/**
 * @param {Settings} settings
 * @param {string} [target] The engine has classes and async functions, so they need not become something slower.
 * @returns {Promise<{ chunk: any, needs: string[] }>}
 */
export async function bundle(settings, target = "es2022") {
  const { entry, layout, input, output } = settings;
  const { rolldown } = await importTool("rolldown/dist/index.mjs");
  const { preserveAsyncIteratorProbes } = await importTool("@bytecodealliance/jco/dist/engine-compat.js");
  /** @type {Map<string, Module>} */
  const modules = new Map();
  /** @type {Map<string, string[]>} */
  const imports = new Map();
  const graphPlugin = {
    name: "toolyard-graph",
    /** @param {{ id: string, importedIds: string[], dynamicallyImportedIds: string[] }} module */
    moduleParsed: ({ id, importedIds, dynamicallyImportedIds }) =>
      void imports.set(id, [...importedIds, ...dynamicallyImportedIds]),
  };
  const loweringPlugin = {
    name: "toolyard-lowering",
    /** @type {(code: string, id: string) => unknown} */
    transform: (code, id) => ({ code: preserveAsyncIteratorProbes(code, id) ?? code, map: null }),
  };
  const plugins = [sourcesPlugin(layout, modules), await builtinsPlugin(), unicodePlugin, graphPlugin];
  let build;
  try {
    build = await rolldown({
      ...input,
      input: entry,
      platform: "neutral",
      external: (/** @type {string} */ id, /** @type {string} */ importer) =>
        /^(wasi|toolyard):/.test(id) && (isOurs(importer) || !layout.allowsMissing),
      plugins: [...(input.plugins ?? []), ...plugins, target !== "es2022" && loweringPlugin],
      transform: { ...input.transform, target },
      /** @type {(level: string, log: any, handle: Function) => void} */
      onLog(_, log, handle) {
        if (log.code === "UNRESOLVED_IMPORT") handle("error", log);
      },
    });
    const generated = await build.generate({ ...output, dir: STAGE, format: "esm", codeSplitting: false });
    const chunk = generated.output[0];
    const bundled = new Set(Object.keys(chunk.modules));
    // AsyncLocalStorage follows `then`, and cannot follow the engine's own `await`.
    if (target === "es2022" && bundled.has("\0node:async_hooks.cjs") && /\.AsyncLocalStorage\b/.test(chunk.code)) {
      return await bundle(settings, "es2016");
    }
    return { chunk, needs: unmetNeeds(layout.main, modules, (id) => imports.get(id) ?? [], bundled) };
  } catch (error) {
    const { errors } = /** @type {{ errors?: Error[] }} */ (error);
    if (!errors) throw error;
    throw new BuildError(stripVTControlCharacters(errors.map(({ message }) => message).join("\n")).trim());
  } finally {
    await build?.close();
  }
}

/**
 * A bundle's code as the engine can run it. Every line keeps its number.
 * @param {string} code
 */
export async function forEngine(code) {
  const { parseAst } = await importTool("rolldown/dist/parse-ast-index.mjs");
  return withUnicodeProperties(code, parseAst);
}

/**
 * The name of the package that holds `file`, if one does.
 * @param {string} file
 */
export function packageOf(file) {
  return /.*(?:^|\/)node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(file.replaceAll("\\", "/"))?.[1];
}
