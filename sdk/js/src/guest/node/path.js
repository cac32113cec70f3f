// `node:path`. It is jco's, with a working folder that can change.

import { createPath } from "jco-std/path.js";

import { cwd } from "./environment.js";

/** @type {typeof import("node:path")} */
const path = createPath({ initialCwd: cwd, getEnvironment: () => [] });

// Servers tidy the same path many times over as they check it, and jco's loop over its characters is slow here.
const { normalize, resolve } = path;
path.normalize = (given) => (isPlain(given) ? given : normalize(given));
path.resolve = (...parts) => (isPlain(parts[parts.length - 1]) ? parts[parts.length - 1] : resolve(...parts));

/**
 * Whether `given` starts from the root, and has no empty steps, `.` or `..`.
 * @param {unknown} given
 */
export function isPlain(given) {
  return typeof given === "string" && given[0] === "/" && !/\/\.{0,2}(?:\/|$)/.test(given);
}

/** @param {string} url */
export const fromFileUrl = (url) => decodeURIComponent(new URL(url).pathname);

export const { posix, win32 } = path;
export default path;
