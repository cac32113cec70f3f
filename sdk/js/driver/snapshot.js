// Puts as much of a server as is safe into the snapshot.
//
// The bundler wraps each module in a function that evaluates it once. A rehearsal in the engine loads the server with
// no variables, arguments, files, time or randomness, and notes which modules looked for those. The others are evaluated
// for the snapshot, and the rest wait for the instance.

/** @import { Event } from "../src/guest/snapshot.js" */

import { EngineError, engineMessage } from "./engine.js";
import { BuildError, Unsupported } from "./report.js";

/** @typedef {{ name: string, owner: string | undefined, mustWait: boolean }} Loader */

/**
 * The function that evaluates each module of a bundle.
 * @param {any} chunk
 * @param {string} main
 * @param {(file: string) => string | undefined} ownerOf
 * @returns {Loader[]}
 */
export function findLoaders(chunk, main, ownerOf) {
  const wrapper =
    /^(?:var (\S+) = (?:\/\* @__PURE__ \*\/ )?|function (\S+)\(\) \{\s+return \(\2 = )__(?:esm|commonJS)Min\(+(async)?/m;
  return Object.entries(chunk.modules).flatMap(([id, { code }]) => {
    const [, variable, declared, isAsync] = wrapper.exec(code ?? "") ?? [];
    const name = variable ?? declared;
    return name ? [{ name, owner: ownerOf(id), mustWait: id === main || Boolean(isAsync) }] : [];
  });
}

/**
 * The modules that can be evaluated ahead of the instance, in the order in which Node would begin them.
 * @param {Event[]} events
 * @param {Loader[]} loaders
 * @param {string} server The name of the server's own package.
 */
export function planSnapshot(events, loaders, server) {
  const waiting = new Set(loaders.flatMap(({ mustWait }, index) => (mustWait ? [index] : [])));
  for (let known = -1; known !== waiting.size;) {
    known = waiting.size;
    // A module that waits may set up the later ones of its package, or all later ones if it changes the globals.
    const unsettled = new Set();
    let isAllUnsettled = false;
    for (const [kind, module, imported = -1] of events) {
      // Work in a promise callback cannot be traced to a module, and may decide what the server loads next.
      if (module < 0 && kind === "look") unsettled.add(server);
      if (module < 0) continue;
      const { owner } = loaders[module];
      if (kind === "look" || kind === "fail" || (kind === "import" && waiting.has(imported))) waiting.add(module);
      if (kind === "enter" && owner && (isAllUnsettled || unsettled.has(owner))) waiting.add(module);
      if (kind === "look" || (kind === "leave" && waiting.has(module))) unsettled.add(owner);
      if (kind === "patch" && waiting.has(module)) isAllUnsettled = true;
    }
  }
  return events.filter(([kind, module]) => kind === "enter" && !waiting.has(module)).map(([, module]) => module);
}

/**
 * What the engine reported as it was stopped.
 * @param {unknown} error
 */
function reportIn(error) {
  if (!(error instanceof EngineError)) throw error;
  try {
    return JSON.parse(/toolyard-report:(\{.*\})/.exec(error.message)?.[1] ?? "");
  } catch {
    throw new BuildError(`the server failed to load: ${engineMessage(error)}`);
  }
}

/**
 * @param {string} code A bundle that has set `globalThis.toolyardBuild` to `rehearse`, `preload` and `load`.
 * @param {Loader[]} loaders
 * @param {(code: string) => Promise<Uint8Array>} componentize
 * @param {{ name: string, anyway: boolean }} server Without `anyway`, it is refused if it surely cannot start.
 */
export async function takeSnapshot(code, loaders, componentize, { name, anyway }) {
  const pairs = loaders.map((loader) => `[() => ${loader.name}, (toolyardLoader) => ${loader.name} = toolyardLoader]`);
  // Some of the functions replace themselves, and so would drop what the rehearsal wraps them in.
  const steady = code.replace(/^(\s+return \(\S+) = (?=__(esm|commonJS)Min\()/gm, "$1.once ??= ");
  const rehearsal = `${steady}\nawait toolyardBuild.rehearse([${pairs}], toolyardBuild.load);\n`;
  /** @type {{ events?: Event[], message?: string, isUnsupported?: boolean }} */
  const { events = [], message, isUnsupported } = await componentize(rehearsal).then(() => ({}), reportIn);
  const isCertain = isUnsupported || !events.some(([kind]) => kind === "look");
  if (!anyway && message && isCertain) throw new Unsupported(`${name} fails as it loads in a component (${message})`);

  let plan = planSnapshot(events, loaders, name);
  for (;;) {
    const names = plan.map((index) => loaders[index].name);
    try {
      return await componentize(
        `${code}\nawait toolyardBuild.preload([${names}]);\ndelete globalThis.toolyardBuild;\n`,
      );
    } catch (error) {
      const { clean } = reportIn(error);
      if (!(clean < plan.length)) throw new BuildError("the server failed to load");
      plan = plan.slice(0, clean);
    }
  }
}
