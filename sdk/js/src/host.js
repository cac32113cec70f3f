// What the SDK needs of the host. The component and the testing module each supply it.

/** @import { Database, Folder, JsonObject, Level, ToolResult, ToolSummary } from "../types/index.js" */

/**
 * @typedef {{ columns: string[], rows: unknown[][], changed: number }} Rows
 * @typedef {object} Host
 * @property {() => string | undefined} caller
 * @property {() => boolean} forwardsCredential
 * @property {() => string} requestId
 * @property {() => JsonObject} clientCapabilities
 * @property {() => JsonObject} config
 * @property {() => Folder[]} folders
 * @property {() => JsonObject} answers
 * @property {(key: string, question: JsonObject) => Promise<never>} ask Ends the request with a question.
 * @property {(done: number, total?: number, message?: string) => void} progress
 * @property {(level: Level, message: string) => void} log
 * @property {(kind: string) => void} listChanged
 * @property {(uri: string) => void} resourceUpdated
 * @property {() => ToolSummary[]} listTools
 * @property {(name: string) => JsonObject} describeTool
 * @property {(name: string, json: string) => ToolResult} callTool
 * @property {(name: string, json: string) => void} forward
 * @property {() => Database} database
 * @property {(statement: string, params: unknown[]) => Rows} query
 * @property {() => void} begin
 * @property {() => void} commit
 * @property {() => void} rollback
 * @property {boolean} isInTransaction
 */

/** @type {Host | undefined} */
let installed;

/** @param {Host} host */
export function install(host) {
  installed = host;
}

export function host() {
  if (installed) return installed;
  throw new Error(
    "there is no host here. A module's top level runs during the build, so move this into a handler; " +
      "in a unit test, call `startHost` from @toolyard/sdk/testing",
  );
}
