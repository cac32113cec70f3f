// The variables, arguments and working folder. Each is read from the host when it is first used in an instance.

import { getArguments, getEnvironment, initialCwd } from "wasi:cli/environment@0.2.12";

import { isBuilding, look } from "../phase.js";
import { unsupported } from "./lacking.js";

export const EXEC_PATH = "/run/toolyard/node";
/** The values of `TZ` that mean UTC. */
const UTC = /^:?((Etc\/)?(UTC|UCT|GMT|Greenwich|Universal|Zulu)([+-]?0)?)?$/i;

/** @type {string | undefined} */
let folder;
/** @type {string | undefined} */
let script;

/**
 * Stands for `target`, which `fill` completes. Code can hold on to it during the build, and see the real thing later.
 * @template {object} T
 * @param {T} target
 * @param {(target: T) => void} fill
 * @param {(value: unknown, key: string) => unknown} convert Is applied to each value that is assigned.
 * @returns {T}
 */
function filledLater(target, fill, convert) {
  let isFilled = false;
  const prepare = () => {
    if (isFilled) return;
    if (isBuilding) return look();
    isFilled = true;
    fill(target);
  };
  /** @type {Record<string, Function>} */
  const traps = {};
  for (const trap of ["defineProperty", "deleteProperty", "get", "getOwnPropertyDescriptor", "has", "ownKeys"]) {
    traps[trap] = (/** @type {unknown[]} */ ...args) => {
      prepare();
      return /** @type {any} */ (Reflect)[trap](...args);
    };
  }
  traps.set = (/** @type {T} */ _, /** @type {string} */ key, /** @type {unknown} */ value) => {
    prepare();
    return Reflect.set(target, key, convert(value, key));
  };
  return new Proxy(target, traps);
}

/** The engine's local time is UTC whatever `TZ` says, so under another zone every date would be wrong in silence. */
export function checkTimeZone(zone = "") {
  if (!UTC.test(zone)) throw unsupported(`a time zone other than UTC, as in TZ=${zone},`);
}

/** @type {Record<string, string | undefined>} */
export const env = filledLater(
  {},
  (all) => Object.assign(all, Object.fromEntries(getEnvironment())),
  (value, name) => {
    if (name === "TZ" && value !== undefined) checkTimeZone(String(value));
    return String(value);
  },
);

export const argv = filledLater(
  /** @type {string[]} */ ([]),
  (all) => {
    const [name = "", ...args] = getArguments();
    all.splice(0, all.length, EXEC_PATH, script ?? name, ...args);
  },
  (value) => value,
);

/** @param {string} file What `process.argv[1]` is to be. */
export function setScript(file) {
  script = file;
}

/** @returns {string} */
export function cwd() {
  look();
  if (isBuilding) return "/";
  return (folder ??= initialCwd() ?? "/");
}

/** @param {string} path */
export function setCwd(path) {
  folder = path;
}
