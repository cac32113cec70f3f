// From a bundle to a component, with componentize-js. The bundle runs in the engine, inside wizer's sandbox.

import childProcess from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { deserialize, serialize } from "node:v8";

import { BUNDLE } from "../src/stacks.js";
import { STAGE } from "./places.js";
import { holdsState, splitSections } from "./sections.js";
import { importTool, keep, keptFile, toolFile } from "./tools.js";

/** The release of WASI whose WIT comes with jco. */
export const WASI = "0.2.12";
const IMPORTS = `cli/environment cli/exit cli/stderr cli/stdin cli/stdout clocks/monotonic-clock filesystem/preopens
  filesystem/types http/outgoing-handler http/types io/poll`.split(/\s+/);
/** How long the engine may take, in milliseconds. The first time includes compiling it. */
const ENGINE_TIME = 300_000;

/** The code failed in the engine. The message is what the engine printed. */
export class EngineError extends Error {}

/**
 * Writes the world, and gives the function that makes a component of it from a bundle.
 * @param {string[]} items What the world has besides the imports of Node's modules.
 * @param {(bindings: string) => string} [adjust] Changes the JavaScript that stands between the bundle and the host.
 * @returns {Promise<(code: string) => Promise<Uint8Array>>}
 */
export async function prepareEngine(items, adjust = (bindings) => bindings) {
  const wit = join(STAGE, "wit");
  cpSync(toolFile(`@bytecodealliance/jco/lib/wit/builtin/${WASI}`), join(wit, "deps"), { recursive: true });
  const lines = [...items, ...IMPORTS.map((name) => `import wasi:${name}@${WASI};`)];
  writeFileSync(join(wit, "world.wit"), `package toolyard:js;\n\nworld guest {\n    ${lines.join("\n    ")}\n}\n`);

  // The splicer is itself a component, and reads the WIT through this shim.
  const files = await importTool("@bytecodealliance/preview2-shim/dist/nodejs/filesystem.js");
  if (files.preopens.getDirectories().length === 0) files._addPreopen("/", process.platform === "win32" ? "//" : "/");
  const { splicer } = await importTool("@bytecodealliance/componentize-js/lib/spidermonkey-embedding-splicer.js");
  const { spliceBindings, stubWasi } = splicer;
  const names = readdirSync(wit, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".wit"));
  const world = names.sort().map((name) => readFileSync(join(wit, name)));
  splicer.spliceBindings = (/** @type {unknown[]} */ ...args) => {
    const spliced = remembered(world, () => spliceBindings(...args));
    return { ...spliced, jsBindings: adjust(spliced.jsBindings) };
  };
  // Stubbing changes only the engine's code, which is the same in every snapshot.
  splicer.stubWasi = (/** @type {Uint8Array} */ module, /** @type {unknown[]} */ ...args) => {
    const sections = splitSections(module);
    const state = new Map(sections.filter(holdsState).map((section) => [section[0], section]));
    const code = sections.filter((section) => !holdsState(section));
    /** @type {(Uint8Array | number)[]} A number stands for the section with that id. */
    const stubbed = remembered([...world, Uint8Array.from(state.keys()), ...code], () =>
      splitSections(stubWasi(module, ...args)).map((section) => (holdsState(section) ? section[0] : section)),
    );
    return Buffer.concat(stubbed.flatMap((part) => (typeof part === "number" ? (state.get(part) ?? []) : part)));
  };
  const { componentize } = await importTool("@bytecodealliance/componentize-js/src/componentize.js");
  const options = { sourceName: BUNDLE, witPath: wit, worldName: "guest", disableFeatures: ["fetch-event"] };
  return (code) => isolated(async () => (await componentize(code, options)).component);
}

/**
 * Splicing and stubbing each rewrite the whole engine, and would be most of a build, so the results are kept with the
 * tools.
 * @param {Uint8Array[]} inputs
 * @param {() => any} work
 */
function remembered(inputs, work) {
  const file = keptFile("engine", inputs);
  if (existsSync(file)) return deserialize(readFileSync(file));
  const result = work();
  keep(file, serialize(result));
  return result;
}

/**
 * componentize-js gives wizer none of our variables. It does give it our stdout, all the time in the world, and the
 * current folder if the temporary one is in it, and it has no options for those.
 * @template T
 * @param {() => Promise<T>} work
 */
async function isolated(work) {
  const [folder, { spawnSync }] = [process.cwd(), childProcess];
  const empty = join(STAGE, "empty");
  mkdirSync(empty, { recursive: true });
  process.chdir(empty);
  const limits = { stdio: "pipe", timeout: ENGINE_TIME, killSignal: "SIGKILL", maxBuffer: 64 << 20 };
  /** @type {(program: string, args: string[], options: any) => unknown} */
  const limited = (program, args, options) => spawnSync(program, args, { ...options, ...limits });
  Object.assign(childProcess, { spawnSync: limited });
  syncBuiltinESMExports();
  try {
    return await work();
  } catch (error) {
    throw new EngineError(/** @type {Error} */ (error).message);
  } finally {
    Object.assign(childProcess, { spawnSync });
    syncBuiltinESMExports();
    process.chdir(folder);
  }
}

/**
 * Cuts what the engine printed down to what is about the code.
 * @param {EngineError} error
 */
export function engineMessage(error) {
  return error.message
    .replace(/^Failed to initialize component.*\n(Exception while evaluating.*\n)?/, "")
    .replace(/^(Additionally, some promises|Promise rejected but|Stack:).*\n/gm, "")
    .replace(/^bundle\.js:\d+:\d+ /m, "")
    .trim();
}
