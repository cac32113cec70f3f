// Decides whether the bundled packages can do without what a component lacks.

import { COMPUTED } from "./scanning.js";

/**
 * @typedef {object} Module
 * @property {string} owner The name of its package.
 * @property {Set<string>} needs
 * @property {Set<string>} tried The files that it only tries to load.
 */

const SOCKETS = /node:(net|tls|dns|dns\/promises|http2)$/;
const WRAPS_FS = /node:fs/;
const LOADS = new RegExp(COMPUTED);

/** @type {Record<string, RegExp>} What these libraries use only for a feature that their user must ask for. */
const ON_REQUEST = {
  // Proxies, HTTP/2 and caches of addresses. A component is given no proxy, and the host makes its connections.
  "agent-base": SOCKETS,
  axios: SOCKETS,
  "cacheable-lookup": SOCKETS,
  got: /node:(net|tls|dns|http2)|brotli/,
  "http-proxy-agent": SOCKETS,
  "http2-wrapper": SOCKETS,
  "https-proxy-agent": SOCKETS,
  "resolve-alpn": SOCKETS,
  "tunnel-agent": SOCKETS,
  // Subcommands that are programs, and configuration that is code.
  commander: /child_process/,
  yargs: LOADS,
  "yargs-parser": LOADS,
  // Serving HTTP, which a stdio server does not do.
  "body-parser": /brotli/,
  express: LOADS,
  // These pass on every function of `node:fs`.
  "fs-extra": WRAPS_FS,
  "graceful-fs": WRAPS_FS,
  // A way to get at DOMException where it is not a global, which it is.
  "node-domexception": /worker_threads/,
  // Decrypting a .env.vault file.
  dotenv: /node:crypto/,
};

/**
 * Each need of a module that `entry` cannot do without, nearest first, as in "execa needs node:child_process".
 * @param {string} entry
 * @param {Map<string, Module>} modules
 * @param {(id: string) => string[]} importsOf
 * @param {Set<string>} bundled The modules that tree shaking has left.
 */
export function unmetNeeds(entry, modules, importsOf, bundled) {
  /** @type {Set<string>} */
  const unmet = new Set();
  const reached = new Set([entry]);
  for (const id of reached) {
    const module = modules.get(id);
    for (const need of bundled.has(id) && module ? module.needs : []) {
      const owner = module?.owner ?? "";
      if (!Object.hasOwn(ON_REQUEST, owner) || !ON_REQUEST[owner].test(need)) unmet.add(`${owner} needs ${need}`);
    }
    for (const imported of importsOf(id)) {
      if (!module?.tried.has(imported)) reached.add(imported);
    }
  }
  // What is named most exactly comes first.
  return [...unmet].sort((a, b) => Number(a.endsWith(COMPUTED)) - Number(b.endsWith(COMPUTED)));
}
