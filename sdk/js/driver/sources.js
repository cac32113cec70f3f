// A bundler plugin for the code that is being built. It notes what each module needs, and gives each what Node would:
// `import.meta`, `__dirname`, and a `require` that works at run time.

/** @import { Module } from "./needs.js" */
/** @import { Scan } from "./scanning.js" */
/** @import { Edit } from "./syntax.js" */

import { posix } from "node:path";

import { builtinName, guestFile, isOurs } from "./builtins.js";
import { scan } from "./scanning.js";
import { edited } from "./syntax.js";

const LATE = "\0late:";
const ABSENT = "\0absent:";
/** A module that has none of these needs no closer look. */
const OF_INTEREST =
  /require|import\s*[.(]|__(dir|file)name|WebAssembly|WebSocket|Intl|getBuiltinModule|from\s*["'](node:|[a-z_2/]+["'])/;
/** got loads this, which makes a TLS socket only to get at a private class of Node's, for HTTP/2. */
const SOCKET_THIEF = /http2-wrapper.source.utils.js-stream-socket\.js$/;
const quote = JSON.stringify;

/**
 * @typedef {object} Layout
 * @property {string} main The file that the program starts from.
 * @property {(file: string) => string} placeOf Where a file is at run time.
 * @property {(file: string) => string} ownerOf The name of a file's package.
 * @property {(file: string) => boolean} hasAddon Whether a file's package has a native addon.
 * @property {(context: any, id: string, importer: string, options: object) => Promise<any>} resolve
 * @property {boolean} allowsMissing Whether a missing module fails when it is loaded, and not in the build.
 */

/**
 * @param {Layout} layout
 * @param {Map<string, Module>} modules Is filled in.
 */
export function sourcesPlugin(layout, modules) {
  /** @type {Map<string, Scan>} */
  const scans = new Map();

  /** @type {(context: any, id: string, importer: string, options: object) => Promise<any>} */
  async function resolve(context, id, importer, options) {
    const found = await layout.resolve(context, id, importer, options);
    const scanned = scans.get(importer);
    const isOptional = scanned?.optional.has(id) && !scanned.required.has(id);
    const binary = /\.(node|wasm)$/.exec(found?.id ?? id)?.[1];
    if (binary && !isOptional)
      modules.get(importer)?.needs.add(binary === "node" ? "a native addon" : "a .wasm module");
    if (found && !binary && isOptional) modules.get(importer)?.tried.add(found.id);
    if (found && !binary) return found;
    return layout.allowsMissing || isOptional || binary ? `${ABSENT}${quote([id, Boolean(binary)])}.cjs` : null;
  }

  return {
    name: "toolyard-sources",

    /**
     * @this {any}
     * @param {string} id
     * @param {string | undefined} importer
     * @param {{ kind: string }} options
     */
    async resolveId(id, importer, { kind }) {
      if (id.startsWith("toolyard-late:")) return `${LATE}${quote([importer, id.slice("toolyard-late:".length)])}.cjs`;
      if (/^toolyard-(module|list-format|lacking)$/.test(id))
        return guestFile(`node/${id.slice("toolyard-".length)}.js`);
      if (id === "toolyard-target") {
        const [file, specifier] = JSON.parse(importer?.slice(LATE.length, -".cjs".length) ?? "");
        return this.resolve(specifier, file, { kind, skipSelf: false });
      }
      if (!importer || isOurs(importer) || builtinName(id) !== undefined) return null;
      return resolve(this, id, importer, { kind });
    },

    /**
     * @this {any}
     * @param {string} id
     */
    async load(id) {
      if (id.startsWith(ABSENT)) return absentModule(...parts(id, ABSENT));
      if (SOCKET_THIEF.test(id)) return `module.exports = require("toolyard-lacking").failing("HTTP/2");`;
      if (!id.startsWith(LATE)) return null;
      const [file, specifier] = parts(id, LATE);
      const name = builtinName(specifier);
      const key = name ? `node:${name}` : `${posix.dirname(layout.placeOf(file))}\n${specifier}`;
      let value = `require("toolyard-target")`;
      if (specifier.startsWith("resolve ")) {
        const found = await layout.resolve(this, specifier.slice("resolve ".length), file, { kind: "require-call" });
        if (!found || isOurs(found.id)) return "";
        value = quote(layout.placeOf(found.id));
      } else if (scans.get(file)?.optional.has(specifier)) {
        modules.get(file)?.tried.add(id);
      }
      return `require(${quote(guestFile("node/registry.js"))}).provide(${quote(key)}, () => ${value});`;
    },

    /**
     * @this {any}
     * @param {string} code
     * @param {string} id
     * @param {{ moduleType: string }} options
     */
    transform(code, id, { moduleType }) {
      if (isOurs(id) || !/^[jt]sx?$/.test(moduleType)) return null;
      /** @type {Module} */
      const module = { owner: layout.ownerOf(id), needs: new Set(), tried: new Set() };
      modules.set(id, module);
      if (layout.hasAddon(id)) module.needs.add("a native addon");
      const tree = OF_INTEREST.test(code) && parse(this, code, moduleType);
      if (!tree) return null;
      const scanned = scan(tree, code);
      scans.set(id, { ...scanned, mentions: new Map(), metas: [] });
      for (const need of scanned.needs) module.needs.add(need);
      // Every line keeps its number, and a null map tells the bundler that nothing has moved.
      return { code: rewritten(code, scanned, layout.placeOf(id), id === layout.main), map: null };
    },
  };
}

/** @type {(id: string, prefix: string) => [any, any]} */
const parts = (id, prefix) => JSON.parse(id.slice(prefix.length, -".cjs".length));

/** @type {(specifier: string, isBinary: boolean) => string} */
function absentModule(specifier, isBinary) {
  const error = isBinary
    ? `require(${quote(guestFile("node/lacking.js"))}).unsupported(${quote(`loading ${specifier}`)})`
    : `Object.assign(new Error(${quote(`Cannot find module '${specifier}'`)}), { code: "MODULE_NOT_FOUND" })`;
  return `module.exports = {}; throw ${error};`;
}

/** @type {(context: any, code: string, lang: string) => object | undefined} */
function parse(context, code, lang) {
  for (const sourceType of ["module", "commonjs"]) {
    try {
      return context.parse(code, { lang, sourceType, preserveParens: false });
    } catch {
      // If neither will do, the bundler says what is wrong, and where.
    }
  }
  return undefined;
}

/**
 * @param {string} code
 * @param {Scan} scanned
 * @param {string} place
 * @param {boolean} isMain
 */
function rewritten(code, { mentions, declared, metas, late, isModule }, place, isMain) {
  const url = new URL("file:///");
  url.pathname = place.replaceAll("%", "%25");
  const meta = { url: url.href, filename: place, dirname: posix.dirname(place), main: isMain };
  /** @type {Edit[]} */
  const edits = metas.map((node) => [node, "__toolyardMeta"]);
  let head = metas.length > 0 ? `const __toolyardMeta = ${quote(meta)};` : "";
  if (!isModule) {
    for (const [name, value] of [
      ["__filename", place],
      ["__dirname", meta.dirname],
    ]) {
      if (mentions.has(name) && !declared.has(name)) head += `var ${name} = ${quote(value)};`;
    }
    for (const node of declared.has("require") ? [] : (mentions.get("require") ?? [])) {
      const { parent } = node;
      const argument = parent.callee === node && parent.arguments[0];
      if (typeof argument?.value === "string" || argument?.expressions?.length === 0 || parent.operator) continue;
      if (parent.property?.name === "main" && isMain) edits.push([parent, "module"]);
      else if (!parent.shorthand) edits.push([node, `require("toolyard-module").createRequire(${quote(place)})`]);
    }
  }
  for (const { parent } of declared.has("Intl") || declared.has("require") ? [] : (mentions.get("Intl") ?? [])) {
    if (parent.property?.name === "ListFormat") edits.push([parent, '(require("toolyard-list-format").ListFormat)']);
  }
  for (const specifier of late) {
    const id = quote(`toolyard-late:${specifier}`);
    head += isModule ? `import ${id};` : `require(${id});`;
  }
  return head + edited(code, edits).replace(/^#!/, "//");
}
