// A bundler plugin that supplies Node's own modules: ours where they reach WASI, and jco's or unenv's for the rest.

import { isBuiltin } from "node:module";
import { join } from "node:path";

import { SDK, TOOLS } from "./places.js";
import { importTool, toolFile } from "./tools.js";

const PREFIX = "\0node:";
const STD = "@bytecodealliance/jco-std/dist/wasi/0.2.x/node/24.x.x";
const quote = JSON.stringify;

/** @param {string} name */
export const guestFile = (name) => join(SDK, "src/guest", name);

/** @type {Record<string, [file: string, exported: string]>} `*` is all that the file exports. */
const OWN = {
  buffer: ["node/buffer.js", "default"],
  cluster: ["node/remnants.js", "cluster"],
  console: ["node/console.js", "default"],
  crypto: ["node/crypto.js", "default"],
  dns: ["node/remnants.js", "dns"],
  "dns/promises": ["node/remnants.js", "dnsPromises"],
  events: ["node/events.js", "default"],
  fs: ["node/fs.js", "default"],
  "fs/promises": ["node/fs.js", "promises"],
  http: ["node/http.js", "http"],
  http2: ["node/remnants.js", "http2"],
  https: ["node/http.js", "https"],
  inspector: ["node/remnants.js", "inspector"],
  module: ["node/module.js", "default"],
  net: ["node/remnants.js", "net"],
  os: ["node/os.js", "default"],
  path: ["node/path.js", "default"],
  "path/posix": ["node/path.js", "posix"],
  "path/win32": ["node/path.js", "win32"],
  process: ["node/process.js", "default"],
  "stream/web": ["node/remnants.js", "webStreams"],
  timers: ["timers.js", "*"],
  tty: ["node/remnants.js", "tty"],
  util: ["node/util.js", "default"],
  "util/types": ["node/util.js", "types"],
  worker_threads: ["node/remnants.js", "worker_threads"],
  zlib: ["node/zlib.js", "default"],
};
// jco's `url` would replace the engine's fast URL class, and its `querystring` our Buffer.
const FROM_UNENV = ["constants", "punycode", "querystring", "url"];
const FROM_JCO = `assert assert/strict async_hooks diagnostics_channel domain perf_hooks readline readline/promises
  stream stream/consumers stream/promises string_decoder timers/promises`.split(/\s+/);

/**
 * The name of the module of Node's that `specifier` means, if it means one.
 * @param {string} specifier
 */
export function builtinName(specifier) {
  return specifier.startsWith("node:") || isBuiltin(specifier) ? specifier.replace(/^node:/, "") : undefined;
}

/**
 * Whether `file` is part of the SDK or its tools, and not of what is being built.
 * @param {string} file
 */
export function isOurs(file) {
  return (
    file.startsWith("\0") ||
    [join(SDK, "src/"), join(SDK, "tables/"), join(TOOLS, "/")].some((top) => file.startsWith(top))
  );
}

export async function builtinsPlugin() {
  const { nodeBuiltinPlugin } = await importTool("@bytecodealliance/jco/dist/node-builtins/index.js");
  const jco = nodeBuiltinPlugin({ imports: [], exports: [] });

  /**
   * Packages get each as a CommonJS module, so that they can import any name from it, and patch it.
   * @param {string} name
   */
  function facade(name) {
    let value = "{}";
    if (Object.hasOwn(OWN, name)) {
      const [file, exported] = OWN[name];
      const loaded = `require(${quote(guestFile(file))})`;
      value = exported === "*" ? `{ ...${loaded} }` : `${loaded}.${exported}`;
    } else if (FROM_UNENV.includes(name)) {
      value = `require("unenv/node/${name}").default`;
    } else if (FROM_JCO.includes(name)) {
      value = `require(${quote(jco.resolveId(`node:${name}`))}).default`;
    }
    return `module.exports = require(${quote(guestFile("node/lacking.js"))}).completed(${quote(name)}, ${value});`;
  }

  return {
    name: "toolyard-builtins",

    /**
     * @this {any}
     * @param {string} id
     * @param {string} [importer]
     */
    resolveId(id, importer = "") {
      if (id.startsWith("\0jco")) return id;
      const name = builtinName(id);
      if (!isOurs(importer)) return name === undefined ? null : `${PREFIX}${name}.cjs`;
      if (importer.includes("readable-stream")) {
        if (id === "process/" || id === "abort-controller") return guestFile("node/ticks.js");
        if (id === "string_decoder/") return jco.resolveId("node:string_decoder");
        if (id === "events") return `${PREFIX}events.cjs`;
      }
      if (name === "buffer" || name === "events" || name === "path") return guestFile(OWN[name][0]);
      // The whole module slows every promise down, and `node:events` takes only a class from it.
      if (name === "async_hooks") return toolFile(`${STD}/async-hooks.js`);
      if (id === "jco-events") return jco.resolveId("node:events");
      if (id.startsWith("jco-std/")) return toolFile(STD + id.slice("jco-std".length));
      if (name !== undefined) return FROM_JCO.includes(name) ? jco.resolveId(`node:${name}`) : `${PREFIX}${name}.cjs`;
      if (!/^(unenv\/|@noble\/|pako$)/.test(id) || importer.startsWith(TOOLS)) return null;
      return this.resolve(id, join(TOOLS, "index.js"), { kind: "import-statement" });
    },

    /** @param {string} id */
    load(id) {
      return id.startsWith(PREFIX) ? facade(id.slice(PREFIX.length, -".cjs".length)) : jco.load(id);
    },
  };
}
