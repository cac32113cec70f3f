// Where the build keeps things. A plugin's build runs in the project's folder, and a server's names other places.

import { resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const SDK = fileURLToPath(new URL("..", import.meta.url));
/** @type {string} */
export let TOOLS;
/** @type {string} */
export let STAGE;

/**
 * @param {string} tools
 * @param {string} stage
 */
export function usePlaces(tools, stage) {
  TOOLS = resolve(tools);
  STAGE = resolve(stage);
}

usePlaces(".toolyard/tools", ".toolyard/build");
