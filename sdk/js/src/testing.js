// A stand-in for the host, so that tools run in ordinary unit tests.

/** @import * as Api from "../types/testing.js" */
/** @import { ToolResult } from "../types/index.js" */
/** @import { Host, Rows } from "./host.js" */

import { createRequire } from "node:module";

import { ToolError } from "./errors.js";
import { install } from "./host.js";
import { offeringsOf } from "./plugin.js";
import { encode, toolResult } from "./results.js";
import { narrow } from "./sql.js";

/** @type {Record<string, string>} */
const CONSTRAINTS = { UNIQUE: "SQL_UNIQUE", NOT: "SQL_NOT_NULL", FOREIGN: "SQL_FOREIGN_KEY", CHECK: "SQL_CHECK" };
const DEFAULT_LIMITS = { result: 16 << 20, sql_value: 16 << 20 };

/** @type {typeof Api.startHost} */
export async function startHost(plugin, options = {}) {
  const { caller = "local", config = {}, answers = {}, folders = [], others = {} } = options;
  const offerings = offeringsOf(plugin);
  /** @type {[name: string, json: string][]} */
  const forwarded = [];
  /** @type {Api.TestHost} */
  const seen = {
    logs: [],
    reports: [],
    changes: [],
    async call(tool, args = {}) {
      forwarded.length = 0;
      const result = JSON.parse(await offerings.callTool(tool, encode(args)));
      return forwarded.length > 0 ? callOther(others, ...forwarded[0]) : result;
    },
    async tools() {
      const { tools } = JSON.parse(await offerings.listTools());
      return Object.fromEntries(tools.map((/** @type {{ name: string }} */ tool) => [tool.name, tool]));
    },
  };
  const query = memoryDatabase();
  install({
    caller: () => caller ?? undefined,
    forwardsCredential: () => false,
    requestId: () => "test",
    clientCapabilities: () => ({ elicitation: { form: {}, url: {} }, sampling: {}, roots: {} }),
    config: () => config,
    folders: () => folders,
    answers: () => answers,
    ask: (key) => Promise.reject(new ToolError(`\`${key}\` has no answer yet`, "INPUT_REQUIRED")),
    progress: (done, total, message) => seen.reports.push([done, total, message]),
    log: (level, message) => seen.logs.push([level, message]),
    listChanged: (kind) => seen.changes.push(kind),
    resourceUpdated: (uri) => seen.changes.push(uri),
    listTools: () => Object.keys(others).map(summarise),
    describeTool(name) {
      findOther(others, name);
      return { name, inputSchema: { type: "object" } };
    },
    callTool(name, json) {
      const result = callOther(others, name, json);
      if (result.isError) throw new ToolError(result.content.map((block) => block.text ?? "").join("\n"));
      return result;
    },
    forward: (name, json) => forwarded.push([name, json]),
    database: () => ({ engine: "sqlite", own: true, limits: { ...DEFAULT_LIMITS } }),
    query,
    begin: () => query("BEGIN", []),
    commit: () => query("COMMIT", []),
    rollback: () => query("ROLLBACK", []),
    isInTransaction: false,
  });
  await offerings.init();
  return seen;
}

/** @param {string} name */
const summarise = (name) => ({ name, plugin: name.split("-")[0], title: "", description: "", arguments: [] });

/**
 * @param {Api.OtherTools} others
 * @param {string} name
 */
function findOther(others, name) {
  if (!Object.hasOwn(others, name)) throw new ToolError(`there is no tool \`${name}\` in \`others\``, "NOT_FOUND");
  return others[name];
}

/**
 * @param {Api.OtherTools} others
 * @param {string} name
 * @param {string} json
 * @returns {ToolResult}
 */
function callOther(others, name, json) {
  const value = findOther(others, name)(JSON.parse(json));
  if (value instanceof Promise) throw new TypeError(`the stand-in for \`${name}\` must not be async`);
  return JSON.parse(toolResult(value));
}

/**
 * It opens on first use, so that a plugin with no SQL can be tested on a Node with no SQLite.
 * @returns {Host["query"]}
 */
function memoryDatabase() {
  /** @type {any} */
  let database;
  return (script, params) => {
    database ??= open();
    try {
      return run(database, script, params);
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      throw new ToolError(message, CONSTRAINTS[message.split(" ")[0]] ?? "SQL_ERROR");
    }
  };
}

function open() {
  try {
    return new (createRequire(import.meta.url)("node:sqlite").DatabaseSync)(":memory:");
  } catch (cause) {
    throw new Error(`SQL in a unit test needs Node 22.13 or later, and this is ${process.version}`, { cause });
  }
}

/**
 * @param {any} database
 * @param {string} script
 * @param {unknown[]} params
 * @returns {Rows}
 */
function run(database, script, params) {
  const totalChanges = () => database.prepare("SELECT total_changes() AS total").get().total;
  const [before, statement] = [totalChanges(), database.prepare(script)];
  statement.setReadBigInts(true);
  /** @type {object[]} */
  const found = statement.all(Object.fromEntries(params.map((param, index) => [`$${index + 1}`, stored(param)])));
  const rest = script.slice(statement.sourceSQL.length);
  if (rest.replace(/--.*|;/g, "").trim()) return run(database, rest, params);
  const rows = found.map((row) => Object.values(row).map(narrow));
  return { columns: Object.keys(found[0] ?? {}), rows, changed: totalChanges() - before };
}

/** @param {any} param */
function stored(param) {
  if (typeof param === "boolean" || Number.isSafeInteger(param)) return BigInt(param);
  return typeof param === "object" && param !== null && !(param instanceof Uint8Array) ? encode(param) : param;
}
