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

/** @param {PluginInfo} plugin @returns {Grant[]} */
export function held({ grants: { dirs = [], net = [], sql, sampling } }) {
  const database =
    typeof sql === "object"
      ? { kind: "shared_sql", plugin: sql.share }
      : { kind: "sql", file: sql === true ? undefined : sql };
  return /** @type {Grant[]} */ ([
    ...dirs.map(({ host, guest, write = false }) => ({ kind: "dir", host, guest, write })),
    ...net.map((host) => ({ kind: "net", host })),
    ...(sql ? [database] : []),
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
    return outer === inner || (outer.startsWith("*.") && !inner.includes("://") && inner.endsWith(outer.slice(1)));
  }
  return has.kind === wants.kind || (has.kind === "shared_sql" && wants.kind === "sql");
}

/**
 * This only decides what to offer: the host judges each request itself.
 * @param {PluginInfo} plugin
 * @param {Grant} grant
 */
export function has(plugin, grant) {
  return held(plugin).some((own) => covers(own, grant));
}

/** How many of its wants a plugin lacks. @param {PluginInfo} plugin */
export function lacking(plugin) {
  const secrets = wantedSecrets(plugin).filter((name) => !plugin.grants.secrets?.[name]?.is_set);
  return wanted(plugin).filter((grant) => !has(plugin, grant)).length + secrets.length;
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
      return ["globe", ["Send requests to ", code(grant.host)]];
    case "sql":
      return ["database", grant.file ? ["Use the database ", code(grant.file)] : "Use a database of its own"];
    case "shared_sql":
      return ["database", ["Use the whole database of ", code(grant.plugin)]];
    case "sampling":
      return ["speech", "Ask the client's model, at its user's expense"];
  }
}
