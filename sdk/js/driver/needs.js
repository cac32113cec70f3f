// Decides whether the bundled packages can do without what a component lacks.

import { BuildError } from "./report.js";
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
/** A plugin's author can see whether the rest matters, and it fails by name if it is used. */
const REFUSED = /node:(child_process|cluster|dgram|net|sqlite|tls|worker_threads)$|addon|\.wasm/;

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

/**
 * The packages that a plugin's package.json wants built in, whatever they need.
 * @param {{ toolyard?: { allowUnsupported?: unknown } }} project
 * @returns {string[]}
 */
export function allowedPackages(project) {
  const allowed = project.toolyard?.allowUnsupported ?? [];
  if (Array.isArray(allowed) && allowed.every((name) => typeof name === "string")) return allowed;
  throw new BuildError("package.json: `toolyard.allowUnsupported` must be a list of packages' names");
}

/**
 * Stops a plugin's build at the first need that is likely to matter.
 * @param {string[]} needs As `unmetNeeds` gives them.
 * @param {string[]} allowed
 */
export function checkPluginNeeds(needs, allowed) {
  for (const need of needs) {
    const [owner] = need.split(" needs ");
    if (!REFUSED.test(need) || allowed.includes(owner)) continue;
    const advice = "a plugin has no processes or sockets, and reaches the network with `fetch` or `node:http`";
    const setting = `"toolyard": { "allowUnsupported": ${JSON.stringify([...allowed, owner])} }`;
    const wayOut = `To build anyway, put \`${setting}\` in package.json; what is missing then throws when it is used`;
    throw new BuildError(`${need}, which only Node itself has; ${advice}. ${wayOut}`);
  }
}
