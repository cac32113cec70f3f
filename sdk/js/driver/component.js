// From a project to a component.

import { spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

import { BUNDLE, inSourceTerms } from "../src/stacks.js";
import { install } from "./packages.js";
import { JCO, ORIGINS_FILE, SDK, STAGE, TOOLS } from "./places.js";
import { BuildError, say } from "./report.js";

const TOOL_PACKAGES = { "@bytecodealliance/jco": "1.42.0" };
/** The release of WASI whose WIT comes with jco. */
const WASI = "0.2.12";
const WORLD = `package toolyard:js;

world guest {
    include toolyard:plugin/full-plugin@1.0.0;
    import wasi:cli/environment@${WASI};
    import wasi:clocks/monotonic-clock@${WASI};
    import wasi:filesystem/preopens@${WASI};
    import wasi:filesystem/types@${WASI};
    import wasi:http/outgoing-handler@${WASI};
    import wasi:http/types@${WASI};
    import wasi:io/poll@${WASI};
    export wasi:http/incoming-handler@${WASI};
}
`;
const MAINS = ["main.js", "main.ts", "src/main.js", "src/main.ts"];

/** @param {string} output */
export function build(output) {
  const project = readProject();
  const main = findMain(project.main);
  mkdirSync(TOOLS, { recursive: true });
  writeFileSync(join(TOOLS, "package.json"), JSON.stringify({ private: true, dependencies: TOOL_PACKAGES }));
  install("the build tools", TOOLS, "--ignore-scripts", "--include=optional");
  install("dependencies", ".");

  rmSync(STAGE, { recursive: true, force: true });
  stageWit();
  stageEntry(main, { version: project.version, description: project.description });
  say("Building the component");
  componentize(resolve(output));
}

function readProject() {
  try {
    return JSON.parse(readFileSync("package.json", "utf8"));
  } catch (error) {
    throw new BuildError(`package.json: ${/** @type {Error} */ (error).message}`);
  }
}

/** @param {string | undefined} named */
function findMain(named) {
  const main = (named ? [named] : MAINS).find(existsSync);
  if (main) return resolve(main);
  if (named) throw new BuildError(`the \`main\` of package.json is ${named}, and there is no such file`);
  throw new BuildError(`there is none of ${MAINS.join(", ")}; name the plugin's module as \`main\` in package.json`);
}

function stageWit() {
  const wit = join(STAGE, "wit");
  cpSync(join(SDK, "wit"), join(wit, "deps/toolyard"), { recursive: true, dereference: true });
  cpSync(join(JCO, "lib/wit/builtin", WASI), join(wit, "deps"), { recursive: true });
  writeFileSync(join(wit, "world.wit"), WORLD);
}

/**
 * @param {string} main
 * @param {object} about
 */
function stageEntry(main, about) {
  const guest = (/** @type {string} */ name) => JSON.stringify(join(SDK, "src/guest", name));
  const entry = `import ${guest("globals.js")};
import * as main from ${JSON.stringify(main)};
import { serve } from ${guest("exports.js")};

export const { tools, about, lifecycle, resources, prompts, completions, incomingHandler } =
  serve(Reflect.get(main, "default"), ${JSON.stringify(about)});
`;
  writeFileSync(join(STAGE, BUNDLE), entry);
}

/** @param {string} output */
function componentize(output) {
  const command = [join(JCO, "dist/jco.js"), "componentize", join(STAGE, BUNDLE), "--out", output];
  command.push("--wit", join(STAGE, "wit"), "--world-name", "guest", "--disable", "fetch-event");
  command.push("--bundle", "--bundle-config", join(SDK, "driver/bundling.js"));
  const env = { ...process.env, NO_COLOR: "1" };
  const { status, stdout, stderr } = spawnSync(process.execPath, command, { encoding: "utf8", env });
  checkImports();
  if (status !== 0) throw new BuildError(explain(stdout + stderr));
}

/** jco adds an import to the world for each module that only Node can supply, and the host would refuse that. */
function checkImports() {
  const world = readFileSync(join(STAGE, "wit/world.wit"), "utf8");
  const names = [...world.matchAll(/import jco:node\/([\w-]+)/g)].map(([, name]) => `node:${name.replace("-", "_")}`);
  if (names.length === 0) return;
  const advice = "a plugin has no processes or sockets, and reaches the network with `fetch`";
  throw new BuildError(
    `the plugin or one of its packages imports ${names.join(", ")}, which needs Node itself; ${advice}`,
  );
}

/**
 * Cuts jco's output down to what is about the project.
 * @param {string} transcript
 */
function explain(transcript) {
  const told = transcript
    .replace("(jco componentizeCommand) ", "")
    .replace(/\(jco-node-builtins plugin\) \[SOURCEMAP_BROKEN\].*\n+/g, "")
    .replace(/Error: Failed to initialize component.*\n(Exception while evaluating.*)?/, "the plugin failed to load:")
    .replace(
      /^(Additionally, some promises|Promise rejected but|Stack:|\s+at .*file:\/\/|\s+errors: \[Getter).*\n(}\n)?/gm,
      "",
    )
    .replace(/^bundle\.js:\d+:\d+ /m, "")
    // The bundler gives paths from the folder of the entry module.
    .replaceAll("../sdk/src/guest/fs.js", "the plugin's node:fs")
    .replace(/(?<= )\.\.\/\.\.\//g, "");
  return inSourceTerms(told, existsSync(ORIGINS_FILE) ? JSON.parse(readFileSync(ORIGINS_FILE, "utf8")) : []).trim();
}
