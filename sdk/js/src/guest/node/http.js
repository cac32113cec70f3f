// The clients of `node:http` and `node:https`.

import { EventEmitter } from "node:events";
import { maxHeaderSize, METHODS, STATUS_CODES } from "jco-std/http/constants.js";
import { validateHeaderName, validateHeaderValue } from "jco-std/http/headers.js";
import { urlToHttpOptions } from "jco-std/url/http-options.js";

import { ClientRequest, IncomingMessage } from "./http-messages.js";

/**
 * @param {string} protocol
 * @param {number} defaultPort
 */
function createModule(protocol, defaultPort) {
  /**
   * The host pools connections, so an agent only holds options. Old packages call this without `new`.
   * @this {any}
   */
  function Agent(options = {}) {
    const agent = this instanceof Agent ? this : Object.create(Agent.prototype);
    Reflect.apply(EventEmitter, agent, []);
    const pool = { requests: {}, sockets: {}, freeSockets: {}, maxSockets: Infinity };
    return Object.assign(agent, { options: { ...options }, protocol, defaultPort }, pool);
  }
  Agent.prototype = Object.assign(Object.create(EventEmitter.prototype), { constructor: Agent, destroy() {} });

  /** @param {any[]} args A URL, options, or both, and then perhaps a callback. */
  function request(...args) {
    const callback = typeof args.at(-1) === "function" ? args.pop() : undefined;
    const isUrl = typeof args[0] === "string" || args[0] instanceof URL;
    const given = { ...(isUrl ? urlToHttpOptions(new URL(args.shift())) : {}), ...args[0] };
    if (given.protocol && given.protocol !== protocol) {
      const error = new TypeError(`Protocol "${given.protocol}" not supported. Expected "${protocol}"`);
      throw Object.assign(error, { code: "ERR_INVALID_PROTOCOL" });
    }
    const made = new ClientRequest({
      ...given,
      protocol,
      agent: given.agent || module.globalAgent,
      host: (given.hostname || given.host || "localhost").replace(/^\[(.*)\]$/, "$1"),
      port: given.port || defaultPort,
      method: (given.method || "GET").toUpperCase(),
      path: given.path || "/",
    });
    return callback ? made.once("response", callback) : made;
  }

  const get = (/** @type {any[]} */ ...args) => request(...args).end();
  const module = { Agent, get, globalAgent: Reflect.construct(Agent, []), request };
  return module;
}

export const https = createModule("https:", 443);

export const http = Object.assign(createModule("http:", 80), {
  ClientRequest,
  IncomingMessage,
  METHODS,
  STATUS_CODES,
  maxHeaderSize,
  validateHeaderName,
  validateHeaderValue,
});
