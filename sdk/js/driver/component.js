// From a project to a component.

import { cpSync, existsSync, mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { join, relative, resolve, sep } from "node:path";

import { BUNDLE, inSourceTerms, ORIGINS, OWN_LINES } from "../src/stacks.js";
import { guestFile } from "./builtins.js";
import { bundle, forEngine, packageOf } from "./bundling.js";
import { EngineError, engineMessage, prepareEngine, WASI } from "./engine.js";
import { allowedPackages, checkPluginNeeds } from "./needs.js";
import { install } from "./packages.js";
import { SDK, STAGE } from "./places.js";
import { BuildError, say } from "./report.js";
import { installTools } from "./tools.js";

const WORLD = ["include toolyard:plugin/full-plugin@1.1.0;", `export wasi:http/incoming-handler@${WASI};`];
const MAINS = ["main.js", "main.ts", "src/main.js", "src/main.ts"];

/** There must be one copy of the SDK, however the package manager installed it. */
const sdkPlugin = {
  name: "toolyard-sdk",
  resolveId: (/** @type {string} */ id) => (id === "@toolyard/sdk" ? join(SDK, "src/index.js") : null),
};

/** @param {string} output */
export async function build(output) {
  const project = readProject();
  const main = findMain(project.main);
  const allowed = allowedPackages(project);
  installTools();
  install("dependencies", ".");

  rmSync(STAGE, { recursive: true, force: true });
  mkdirSync(STAGE, { recursive: true });
  cpSync(join(SDK, "wit"), join(STAGE, "wit/deps/toolyard"), { recursive: true, dereference: true });
  say("Building the component");
  const about = { version: project.version, description: project.description };
  const { chunk, needs } = await bundleProject(main, about);
  checkPluginNeeds(needs, allowed);
  const { origins, ownLines } = lineOrigins(chunk.code, new SourceMap(chunk.map));
  // It shares the bundle's first line, so that every line keeps its number.
  const opening = `globalThis.${OWN_LINES} = ${JSON.stringify(ownLines)};`;
  const ending = `globalThis.${ORIGINS} = ${JSON.stringify(JSON.stringify(origins))};`;
  const code = `${opening}${await forEngine(chunk.code)}\n${ending}\n`;
  const componentize = await prepareEngine(WORLD);
  try {
    writeFileSync(output, await componentize(code));
  } catch (error) {
    if (!(error instanceof EngineError)) throw error;
    throw new BuildError(`the plugin failed to load:\n${inSourceTerms(engineMessage(error), origins)}`.trim());
  }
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
  if (main) return realpathSync(main);
  if (named) throw new BuildError(`the \`main\` of package.json is ${named}, and there is no such file`);
  throw new BuildError(`there is none of ${MAINS.join(", ")}; name the plugin's module as \`main\` in package.json`);
}

/** @param {string} file */
const fromProject = (file) => relative(".", file).replaceAll(sep, "/");

/**
 * @param {string} main
 * @param {object} about
 */
function bundleProject(main, about) {
  const entry = join(STAGE, BUNDLE);
  const guest = (/** @type {string} */ name) => JSON.stringify(guestFile(name));
  const source = `import ${guest("globals.js")};
import * as main from ${JSON.stringify(main)};
import { serve } from ${guest("exports.js")};

export const { tools, about, lifecycle, resources, prompts, completions, incomingHandler } =
  serve(Reflect.get(main, "default"), ${JSON.stringify(about)});
`;
  writeFileSync(entry, source);
  return bundle({
    entry,
    layout: {
      main,
      placeOf: (file) => `/${fromProject(file)}`,
      ownerOf: (file) => packageOf(file) ?? fromProject(file),
      hasAddon: () => false,
      resolve: (context, id, importer, options) => context.resolve(id, importer, options),
      allowsMissing: false,
    },
    input: {
      plugins: [sdkPlugin],
      tsconfig: main.endsWith(".ts"),
      resolve: { mainFields: ["browser", "module", "main"], conditionNames: ["worker", "browser", "default"] },
      // Only a plugin that mentions these pays for them.
      transform: { inject: { Buffer: [guestFile("node/buffer.js"), "Buffer"], process: guestFile("node/process.js") } },
    },
    output: { sourcemap: "hidden" },
  });
}

/**
 * The `file:line` of each line of the bundle, and the runs of lines that are the project's own.
 * @param {string} code
 * @param {SourceMap} map
 */
function lineOrigins(code, map) {
  /** @type {Map<string, { name: string, isOwn: boolean }>} */
  const sources = new Map();
  /** @type {[number, number][]} */
  const ownLines = [];
  let wasOwn = false;
  const origins = code.split("\n").map((text, line) => {
    const entry = map.findEntry(line, text.search(/\S|$/));
    if (!("originalSource" in entry) || entry.generatedLine !== line || !entry.originalSource) return null;
    const source = sources.get(entry.originalSource) ?? describeSource(entry.originalSource);
    sources.set(entry.originalSource, source);
    if (source.isOwn && !wasOwn) ownLines.push([line + 1, line + 1]);
    if (source.isOwn) ownLines[ownLines.length - 1][1] = line + 1;
    wasOwn = source.isOwn;
    return `${source.name}:${entry.originalLine + 1}`;
  });
  return { origins, ownLines };
}

/** @param {string} source A file, as the source map names it. */
function describeSource(source) {
  const file = fromProject(resolve(STAGE, source));
  if (file.startsWith(".toolyard/")) return { name: ".toolyard/", isOwn: false };
  return { name: file.replace(/.*node_modules\//, ""), isOwn: !packageOf(file) };
}
