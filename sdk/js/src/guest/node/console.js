// `node:console`. It is jco's, on the streams of `process`.

import { createConsole } from "jco-std/console/core.js";

import process from "./process.js";

export default createConsole({
  write: (/** @type {"stdout" | "stderr"} */ name, /** @type {string} */ text) => process[name].write(text),
});
