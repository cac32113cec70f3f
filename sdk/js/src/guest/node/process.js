// `process`, and `node:process`.

import { EventEmitter } from "node:events";
import { exitWithCode } from "wasi:cli/exit@0.2.12";

import { needInstance } from "../phase.js";
import { nextTick } from "../timers.js";
import { argv, cwd, env, EXEC_PATH, setCwd } from "./environment.js";
import { fileError } from "./files/errors.js";
import { isFolder, realPath } from "./files/paths.js";
import { failing } from "./lacking.js";
import { finishOutput } from "./output.js";
import { findBuiltin } from "./registry.js";
import { stderr, stdin, stdout } from "./stdio.js";

/** The release of Node whose modules these stand for. */
const VERSION = "22.12.0";

let isExiting = false;

/** @param {number | string | null} [code] */
function exit(code) {
  needInstance("process.exit()");
  process.exitCode = code ?? process.exitCode;
  try {
    if (!isExiting) {
      isExiting = true;
      process.emit("exit", Number(process.exitCode ?? 0));
    }
  } finally {
    finishOutput();
    exitWithCode(Number(process.exitCode ?? 0) & 0xff);
  }
}

/** @param {[number, number]} [since] */
function hrtime(since = [0, 0]) {
  const elapsed = hrtime.bigint() - BigInt(since[0]) * 1_000_000_000n - BigInt(since[1]);
  return [Number(elapsed / 1_000_000_000n), Number(elapsed % 1_000_000_000n)];
}
hrtime.bigint = () => BigInt(Math.round(performance.now() * 1e6));

/** @param {string} path */
function chdir(path) {
  if (!isFolder(path, "chdir")) throw fileError("not-directory", "chdir", path);
  setCwd(realPath(path));
}

/**
 * @param {string | Error} warning
 * @param {string | { type?: string, code?: string }} [kind]
 */
function emitWarning(warning, kind) {
  const name = (typeof kind === "object" ? kind.type : kind) ?? "Warning";
  const error = typeof warning === "string" ? Object.assign(new Error(warning), { name }) : warning;
  stderr.write(`${error}\n`);
  nextTick(() => process.emit("warning", error));
}

/** @type {EventEmitter & Record<string, any>} */
const process = Object.assign(new EventEmitter(), {
  // Paths and line endings are those of Linux, whatever the host runs on.
  platform: "linux",
  arch: "wasm32",
  title: "node",
  version: `v${VERSION}`,
  versions: { node: VERSION },
  release: { name: "node" },
  features: {},
  config: { variables: {} },
  pid: 1,
  ppid: 0,
  argv,
  argv0: "node",
  execArgv: [],
  execPath: EXEC_PATH,
  env,
  exitCode: undefined,
  stdin,
  stdout,
  stderr,
  chdir,
  cwd,
  emitWarning,
  exit,
  getBuiltinModule: findBuiltin,
  hrtime,
  nextTick,
  uptime: () => performance.now() / 1000,
  [Symbol.toStringTag]: "process",
});
for (const name of ["abort", "binding", "cpuUsage", "dlopen", "kill", "loadEnvFile", "memoryUsage", "resourceUsage"]) {
  process[name] = failing(`process.${name}`);
}
// The mask that fits the modes which `stat` gives.
process.umask = (/** @type {unknown} */ mask) => (mask === undefined ? 0o022 : failing("setting process.umask")());

Object.assign(globalThis, { process });

export default process;
