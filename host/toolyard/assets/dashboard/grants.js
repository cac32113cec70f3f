// What a plugin wants and has, as grants that can be compared and put into words.

import { h } from "./dom.js";
import { unmasked } from "./format.js";

/** In a folder's grant, this stands for one that the operator has yet to choose. */
export const ANY_FOLDER = "FOLDER";

/** @param {unknown} value @returns {any[]} */
const list = (value) => (Array.isArray(value) ? value : []);

/** @param {PluginInfo} plugin @returns {Grant[]} */
export function wanted({ wants }) {
  const dirs = list(wants.dirs).filter((dir) => typeof dir?.guest === "string");
  return /** @type {Grant[]} */ ([
    ...dirs.map(({ guest, write }) => ({ kind: "dir", host: ANY_FOLDER, guest, write: write === true })),
    ...list(wants.net).flatMap((host) => (typeof host === "string" ? { kind: "net", host } : [])),
    ...(wants.sql === true ? [{ kind: "sql" }] : []),
    ...(wants.sampling === true ? [{ kind: "sampling" }] : []),
  ]);
}

/** @param {PluginInfo} plugin @returns {string[]} */
export function wantedSecrets({ wants }) {
  return list(wants.secrets).filter((name) => typeof name === "string");
}

/** @param {NonNullable<Grants["sql"]>} sql @returns {Grant} */
function database(sql) {
  if (sql === true) return { kind: "sql" };
  if (typeof sql === "string") {
    return /^postgres(ql)?:\/\//.test(sql) ? { kind: "postgres", url: sql } : { kind: "sql", file: sql };
  }
  return "share" in sql ? { kind: "shared_sql", plugin: sql.share } : { kind: "postgres", ...sql };
}

/** @param {PluginInfo} plugin @returns {Grant[]} */
export function held({ grants: { dirs = [], net = [], sql, sampling } }) {
  return /** @type {Grant[]} */ ([
    ...dirs.map(({ host, guest, write = false }) => ({ kind: "dir", host, guest, write })),
    ...net.map((host) => ({ kind: "net", host })),
    ...(sql ? [database(sql)] : []),
    ...(sampling ? [{ kind: "sampling" }] : []),
  ]);
}

/** @param {string} host */
function origin(host) {
  return host
    .toLowerCase()
    .replace(/^https:\/\//, "")
    .replace(/(:443)?\/?$/, "");
}

/** @param {Grant} has @param {Grant} wants */
function covers(has, wants) {
  if (has.kind === "dir" && wants.kind === "dir") {
    const [outer, inner] = [has, wants].map(({ guest, host }) => (guest ?? host).replace(/\/*$/, "/"));
    return inner.startsWith(outer) && (has.write || !wants.write);
  }
  if (has.kind === "net" && wants.kind === "net") {
    const [outer, inner] = [origin(has.host), origin(wants.host)];
    if (outer === "*") return !inner.includes(":");
    return outer === inner || (outer.startsWith("*.") && !inner.includes("://") && inner.endsWith(outer.slice(1)));
  }
  return has.kind === wants.kind || (wants.kind === "sql" && ["shared_sql", "postgres"].includes(has.kind));
}

/**
 * This only decides what to offer: the host judges each request itself.
 * @param {PluginInfo} plugin
 * @param {Grant} grant
 */
export function has(plugin, grant) {
  return held(plugin).some((own) => covers(own, grant));
}

/** @param {Grant} grant @returns {[picture: import("./icons.js").IconName, words: Child]} */
export function describe(grant) {
  const code = (/** @type {string} */ text) => h("code", {}, unmasked(text));
  switch (grant.kind) {
    case "dir": {
      const folder = grant.host === ANY_FOLDER ? "a folder" : code(grant.host);
      const place = grant.guest ? [", seen as ", code(grant.guest)] : null;
      return ["folder", [grant.write ? "Read and write " : "Read ", folder, place]];
    }
    case "net":
      return ["globe", ["Send requests to ", grant.host === "*" ? "any public host" : code(grant.host)]];
    case "sql":
      return ["database", grant.file ? ["Use the database ", code(grant.file)] : "Use a database of its own"];
    case "postgres": {
      const place = grant.url ? "at " : `whose URL is in the ${grant.env ? "variable" : "file"} `;
      return ["database", ["Use the PostgreSQL database ", place, code(grant.url ?? grant.env ?? grant.file ?? "")]];
    }
    case "shared_sql":
      return ["database", ["Use the whole database of ", code(grant.plugin)]];
    case "sampling":
      return ["speech", "Ask the client's model, at its user's expense"];
  }
}
