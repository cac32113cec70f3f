// `node:module`. All code is bundled by the build, so a `require` that is made later finds that, and JSON files.

import { builtinModules, isBuiltin } from "jco-std/module/builtins.js";

import { readFile } from "./files/host.js";
import { existsAsFile } from "./files/paths.js";
import { unsupported } from "./lacking.js";
import path, { fromFileUrl } from "./path.js";
import { findBuiltin, findLoader } from "./registry.js";

/** @type {Map<string, unknown>} */
const parsed = new Map();

/**
 * The places where `id` may be, nearest first.
 * @param {string} id
 * @param {string} folder
 * @returns {string[]}
 */
function candidates(id, folder) {
  if (/^\.{0,2}\//.test(id)) return [path.resolve(folder, id)];
  const above = folder.includes("/node_modules") ? candidates(id, path.dirname(folder)) : [];
  return folder.endsWith("/node_modules") ? above : [path.join(folder, "node_modules", id), ...above];
}

/**
 * @param {string} id
 * @param {string} folder
 */
function resolve(id, folder) {
  if (isBuiltin(id)) return id;
  const known = findLoader(`${folder}\nresolve ${id}`);
  if (known) return /** @type {string} */ (known());
  const files = candidates(id, folder).flatMap((file) => ["", ".js", ".json", "/index.js"].map((end) => file + end));
  const found = files.find(existsAsFile);
  if (found) return found;
  throw Object.assign(new Error(`Cannot find module '${id}'`), { code: "MODULE_NOT_FOUND" });
}

/** @param {string | URL} from */
export function createRequire(from) {
  const place = String(from);
  const file = place.startsWith("file:") ? fromFileUrl(place) : place;
  const folder = path.dirname(file.endsWith("/") ? `${file}index.js` : file);
  const require = (/** @type {string} */ id) => {
    const load = findLoader(`${folder}\n${id}`);
    if (load) return load();
    const builtin = findBuiltin(id);
    if (builtin) return builtin;
    const found = resolve(id, folder);
    if (!found.endsWith(".json")) throw unsupported(`requiring ${id} by a name that is computed`);
    if (!parsed.has(found)) {
      parsed.set(found, JSON.parse(new TextDecoder().decode(readFile({ tag: "text", val: found }, {}))));
    }
    return parsed.get(found);
  };
  return Object.assign(require, {
    cache: {},
    extensions: {},
    resolve: (/** @type {string} */ id) => resolve(id, folder),
  });
}

const Module = { builtinModules, createRequire, isBuiltin };

export default Object.assign(Module, { Module });
