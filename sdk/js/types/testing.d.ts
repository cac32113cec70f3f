/**
 * A stand-in for the host, so that tools run in ordinary unit tests. It enforces no grants or limits, and `fetch` and
 * `node:fs` are Node's own.
 */

import type { Folder, JsonObject, Level, Plugin, ToolResult } from "./index.js";

/** Other plugins' tools, by name. Each returns what a handler would, and cannot be async. */
export type OtherTools = Record<string, (args: JsonObject) => unknown>;

export interface TestOptions {
  /** `local` unless it is given. `null` is an anonymous caller. */
  caller?: string | null;
  config?: JsonObject;
  /** The client's MCP result for each question, by its text or key. Any other question throws `INPUT_REQUIRED`. */
  answers?: Record<string, JsonObject>;
  /** What `context.folders` gives. */
  folders?: Folder[];
  /** What `calls` reaches. They are listed with no descriptions or arguments. */
  others?: OtherTools;
}

export interface TestHost {
  /** The tools' MCP definitions, by name. */
  tools(): Promise<Record<string, JsonObject>>;
  /** Calls a tool through JSON. What it throws is thrown here. */
  call(tool: string, args?: JsonObject): Promise<ToolResult>;
  readonly logs: [Level, string][];
  readonly reports: [done: number, total: number | undefined, message: string | undefined][];
  /** The kinds of list and the URIs that the plugin said had changed. */
  readonly changes: string[];
}

/**
 * Makes a new stand-in the host, and runs the plugin's `onInit`. SQL goes to an empty SQLite database in memory, which
 * needs Node 22.13 or later.
 */
export function startHost(plugin: Plugin, options?: TestOptions): Promise<TestHost>;
