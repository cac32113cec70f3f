export { calls } from "./calls.js";
export { context } from "./context.js";
export { ToolError } from "./errors.js";
export { Plugin } from "./plugin.js";
export { sql } from "./sql.js";
