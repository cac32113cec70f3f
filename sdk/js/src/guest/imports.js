// The real host.

/** @import { Host } from "../host.js" */

import * as calls from "toolyard:plugin/calls@1.1.0";
import * as changes from "toolyard:plugin/changes@1.1.0";
import * as config from "toolyard:plugin/config@1.1.0";
import * as context from "toolyard:plugin/context@1.1.0";
import * as logging from "toolyard:plugin/logging@1.1.0";
import * as sql from "toolyard:plugin/sql@1.1.0";

import { ToolError } from "../errors.js";
import { encode } from "../results.js";
import { narrow } from "../sql.js";

/** @type {Omit<Host, "ask">} */
export const imports = {
  caller: () => context.caller(),
  forwardsCredential: () => context.forwardsCredential(),
  requestId: () => context.requestId(),
  clientCapabilities: () => JSON.parse(context.clientCapabilities()),
  config: () => JSON.parse(config.get()),
  folders: () => JSON.parse(config.folders()),
  answers: () => JSON.parse(context.answers()),
  progress: (done, total, message) => context.progress(done, total, message),
  log: (level, message) => logging.log(level, message),
  listChanged: (kind) => changes.listChanged(kind),
  resourceUpdated: (uri) => changes.resourceUpdated(String(uri)),
  listTools: () => JSON.parse(checked(() => calls.listTools(""))).tools,
  describeTool: (name) => JSON.parse(checked(() => calls.describeTool(name))),
  callTool: (name, json) => JSON.parse(checked(() => calls.callTool(name, json))),
  forward: (name, json) => checked(() => calls.forward(name, json)),
  database: () => JSON.parse(checked(() => sql.describe())),
  begin: () => checked(() => sql.begin()),
  commit: () => checked(() => sql.commit()),
  rollback: () => checked(() => sql.rollback()),
  isInTransaction: false,

  query(statement, params) {
    const values = params.map(toValue);
    const { columns, cells, changed } = checked(() => sql.query(statement, values));
    const rows = [];
    for (let start = 0; start < cells.length; start += columns.length) {
      rows.push(cells.slice(start, start + columns.length).map(fromValue));
    }
    return { columns, rows, changed: Number(changed) };
  },
};

/** @param {() => any} call */
function checked(call) {
  try {
    return call();
  } catch (error) {
    const { payload } = /** @type {any} */ (error);
    throw payload ? new ToolError(payload.message, payload.code) : error;
  }
}

/** @param {any} param */
function toValue(param) {
  if (param === null) return { tag: "null" };
  if (param instanceof Uint8Array) return { tag: "blob", val: param };
  switch (typeof param) {
    case "boolean":
      return { tag: "boolean", val: param };
    case "number":
      return Number.isSafeInteger(param) ? { tag: "integer", val: BigInt(param) } : { tag: "real", val: param };
    case "bigint":
      return BigInt.asIntN(64, param) === param ? { tag: "integer", val: param } : { tag: "decimal", val: `${param}` };
    case "string":
      return { tag: "text", val: param };
    default:
      return { tag: "json", val: encode(param) };
  }
}

/** @param {{ tag: string, val?: any }} cell */
function fromValue({ tag, val = null }) {
  if (tag === "integer") return narrow(BigInt.asIntN(64, val));
  return tag === "json" ? JSON.parse(val) : val;
}
