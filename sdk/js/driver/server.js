// From an installed npm server to a component.

import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";

import { forCommand } from "./bindings.js";
import { guestFile, isOurs } from "./builtins.js";
import { bundle, forEngine } from "./bundling.js";
import { prepareEngine, WASI } from "./engine.js";
import { installedLayout } from "./installed.js";
import { STAGE, usePlaces } from "./places.js";
import { Unsupported } from "./report.js";
import { findLoaders, takeSnapshot } from "./snapshot.js";
import { installTools } from "./tools.js";

const quote = JSON.stringify;

/** @param {{ tools: string, root: string, entry: string, out: string, anyway: boolean }} options */
export async function buildServer({ tools, root, entry, out, anyway }) {
  const layout = installedLayout(root, entry);
  usePlaces(tools, realpathSync(mkdtempSync(join(dirname(resolve(out)), "stage-"))));
  try {
    installTools();
    const { chunk, needs } = await bundleServer(layout);
    if (needs.length > 0 && !anyway) throw new Unsupported(needs[0]);
    const loaders = findLoaders(chunk, layout.main, (file) => (isOurs(file) ? undefined : layout.ownerOf(file)));
    const componentize = await prepareEngine([`export wasi:cli/run@${WASI};`], forCommand);
    const server = { name: layout.ownerOf(layout.main), anyway };
    writeFileSync(out, await takeSnapshot(await forEngine(chunk.code), loaders, componentize, server));
  } finally {
    rmSync(STAGE, { recursive: true, force: true });
  }
}

/** @param {import("./sources.js").Layout} layout */
function bundleServer(layout) {
  const entry = "\0toolyard-server.js";
  const source = `import { command } from ${quote(guestFile("server.js"))};
import { preload, rehearse } from ${quote(guestFile("snapshot.js"))};

const load = () => import(${quote(layout.main)});
globalThis.toolyardBuild = { preload, rehearse, load };
export const run = command(${quote(layout.placeOf(layout.main))}, load);
`;
  const entryPlugin = {
    name: "toolyard-entry",
    resolveId: (/** @type {string} */ id, /** @type {string=} */ importer) => (importer ? null : id),
    load: (/** @type {string} */ id) => (id === entry ? source : null),
  };
  return bundle({
    entry,
    layout,
    input: {
      cwd: STAGE,
      plugins: [entryPlugin],
      tsconfig: false,
      resolve: { mainFields: ["main"], conditionNames: ["node", "default"], extensions: [".js", ".json", ".node"] },
    },
    // Errors are often named after their classes. The minifier would drop functions that the snapshot calls.
    output: { strictExecutionOrder: true, keepNames: true, comments: false, minify: false },
  });
}
