// What a plugin wants and has, as grants that can be compared and put into words.

import { h } from "./dom.js";
import { unmasked } from "./format.js";

/** In a folder's grant, this stands for one that the operator has yet to choose. */
export const ANY_FOLDER = "FOLDER";

/** @param {unknown} value @returns {any[]} */
const list = (value) => (Array.isArray(value) ? value : []);

/** @param {unknown} value @returns {string[]} */
const texts = (value) => list(value).filter((item) => typeof item === "string");

/** @param {PluginInfo} plugin @returns {Grant[]} */
export function wanted({ wants }) {
  const dirs = list(wants.dirs).filter((dir) => dir instanceof Object && typeof (dir.guest ?? "") === "string");
  return /** @type {Grant[]} */ ([
    ...dirs.map(({ guest, write }) => ({ kind: "dir", host: ANY_FOLDER, guest, write: write === true })),
    ...texts(wants.net).map((host) => ({ kind: "net", host })),
    ...(wants.sql === true ? [{ kind: "sql" }] : []),
    ...(wants.sampling === true ? [{ kind: "sampling" }] : []),
    ...texts(wants.calls === true ? ["*"] : wants.calls).map((tools) => ({ kind: "calls", tools })),
  ]);
}

/**
 * Each secret's name, and what the plugin says of where it goes.
 * @param {PluginInfo} plugin
 * @returns {{name: string, to: string[], header?: string, query?: string, format?: string}[]}
 */
export function wantedSecrets({ wants }) {
  const text = (/** @type {unknown} */ value) => (typeof value === "string" ? value : undefined);
  return list(wants.secrets).flatMap((secret) => {
    const name = text(secret) ?? text(secret?.name);
    if (!name) return [];
    const { to, header, query, format } = secret;
    return { name, to: texts(to), header: text(header), query: text(query), format: text(format) };
  });
}

/** The keys of its `config` that it cannot do without. @param {PluginInfo} plugin */
export function wantedSettings({ wants }) {
  return texts(wants.config);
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
export function held({ grants: { dirs = [], net = [], sql, sampling, calls = [] } }) {
  return /** @type {Grant[]} */ ([
    ...dirs.map(({ host, guest, write = false }) => ({ kind: "dir", host, guest, write })),
    ...net.map((host) => ({ kind: "net", host })),
    ...(sql ? [database(sql)] : []),
    ...(sampling ? [{ kind: "sampling" }] : []),
    ...calls.map((tools) => ({ kind: "calls", tools })),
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
    if (wants.host === ANY_FOLDER && !wants.guest) return has.write || !wants.write;
    const [outer, inner] = [has, wants].map(({ guest, host }) => (guest ?? host).replace(/\/*$/, "/"));
    return inner.startsWith(outer) && (has.write || !wants.write);
  }
  if (has.kind === "net" && wants.kind === "net") {
    const [outer, inner] = [origin(has.host), origin(wants.host)];
    if (outer === "*") return !inner.includes(":");
    return outer === inner || (outer.startsWith("*.") && !inner.includes("://") && inner.endsWith(outer.slice(1)));
  }
  if (has.kind === "calls" && wants.kind === "calls") return has.tools === "*" || has.tools === wants.tools;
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
    case "calls": {
      const tools = grant.tools === "*" ? "any other plugin's tools" : ["the tools that match ", code(grant.tools)];
      return ["plugin", ["Call ", tools, ", as its caller"]];
    }
  }
}
