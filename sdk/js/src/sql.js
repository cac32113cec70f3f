// The database that the operator granted.

/** @import { Sql } from "../types/index.js" */

import { ToolError } from "./errors.js";
import { host } from "./host.js";

/**
 * @param {string} statement
 * @param {unknown[]} params
 */
function query(statement, params = []) {
  if (!Array.isArray(params)) throw new TypeError("give the parameters as an array");
  const bindable = params.map((param) => (param instanceof Date ? param.toISOString() : (param ?? null)));
  return host().query(statement, bindable);
}

/**
 * @param {string} statement
 * @param {unknown[]} [params]
 * @returns {any[]}
 */
function all(statement, params) {
  const { columns, rows } = query(statement, params);
  return rows.map((row) => Object.fromEntries(columns.map((column, index) => [column, row[index]])));
}

/** @type {Sql} */
export const sql = {
  execute: (statement, params) => query(statement, params).changed,
  all,
  first: (statement, params) => all(statement, params)[0],
  value: (statement, params) => query(statement, params).rows[0]?.[0],

  one(statement, params) {
    const [row] = all(statement, params);
    if (!row) throw new ToolError("there is no such row", "NOT_FOUND");
    return row;
  },

  transaction(work) {
    const database = host();
    if (database.isInTransaction) return work();
    const commit = (/** @type {any} */ value) => {
      database.commit();
      database.isInTransaction = false;
      return value;
    };
    const rollBack = (/** @type {unknown} */ error) => {
      database.isInTransaction = false;
      try {
        database.rollback();
      } catch {
        // Some errors have rolled back already, and it is they that the caller needs to see.
      }
      throw error;
    };
    database.begin();
    database.isInTransaction = true;
    try {
      const value = work();
      return value instanceof Promise ? value.then(commit).catch(rollBack) : commit(value);
    } catch (error) {
      return rollBack(error);
    }
  },

  migrate(name, steps) {
    sql.transaction(() => {
      query("CREATE TABLE IF NOT EXISTS _migrations (name TEXT PRIMARY KEY, version BIGINT NOT NULL)");
      const version = sql.value("SELECT version FROM _migrations WHERE name = $1", [name]) ?? 0;
      if (version > steps.length) {
        const problem = `the data of ${name} has version ${version}, and this build knows only ${steps.length}`;
        throw new ToolError(`${problem}; use a newer build`, "NEWER_DATABASE");
      }
      for (let number = version + 1; number <= steps.length; number++) {
        try {
          query(steps[number - 1]);
        } catch (error) {
          throw error instanceof ToolError ? new ToolError(`migration ${number}: ${error.message}`, error.code) : error;
        }
        query("INSERT INTO _migrations VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET version = $2", [name, number]);
      }
    });
  },

  database: () => host().database(),
  quote: (name) => `"${name.replaceAll('"', '""')}"`,
};

/**
 * An integer as a number, where that loses nothing.
 * @param {unknown} cell
 */
export const narrow = (cell) => (typeof cell === "bigint" && Number.isSafeInteger(Number(cell)) ? Number(cell) : cell);
