// `node:path`. It is jco's, with a working folder that can change.

import { createPath } from "jco-std/path.js";

import { cwd } from "./environment.js";

/** @type {typeof import("node:path")} */
const path = createPath({ initialCwd: cwd, getEnvironment: () => [] });

export const { posix, win32 } = path;
export default path;
