// Where the build keeps things. It runs in the project's folder.

import { resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const SDK = fileURLToPath(new URL("..", import.meta.url));
export const TOOLS = resolve(".toolyard/tools");
export const JCO = resolve(TOOLS, "node_modules/@bytecodealliance/jco");
export const STAGE = resolve(".toolyard/build");
export const ORIGINS_FILE = resolve(STAGE, "origins.json");
