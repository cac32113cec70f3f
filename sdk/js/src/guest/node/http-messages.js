// A request of `node:http` and its response, over `wasi:http`. The host owns the connections.

import { Buffer } from "node:buffer";
import { EventEmitter } from "node:events";
import { Readable, Writable } from "node:stream";
import { STATUS_CODES } from "jco-std/http/constants.js";
import { HeaderStore } from "jco-std/http/headers.js";

import { needInstance } from "../phase.js";
import { clearTimeout, nextTick, setTimeout } from "../timers.js";
import { send } from "../wire.js";
import { asBuffer } from "./buffer.js";
import { unsupported } from "./lacking.js";

/** Headers that are about the connection. */
const HOP_HEADERS = ["connection", "keep-alive", "transfer-encoding"];
/** Of these headers, Node keeps only the first. */
const SINGLE_HEADERS = ["content-length", "content-type", "etag", "expires", "last-modified", "location", "server"];
/** Options that would change how the connection is made, or who it is made as. */
const CONNECTION_OPTIONS = ["cert", "createConnection", "key", "localAddress", "pfx", "socketPath"];
/** @type {Record<string, string>} */
const CODES = {
  "DNS-error": "ENOTFOUND",
  "DNS-timeout": "EAI_AGAIN",
  "HTTP-request-denied": "EACCES",
  "HTTP-response-timeout": "ETIMEDOUT",
  "connection-read-timeout": "ETIMEDOUT",
  "connection-refused": "ECONNREFUSED",
  "connection-timeout": "ETIMEDOUT",
  "destination-not-found": "ENOTFOUND",
};

/** @type {(message: string, code: string) => Error} */
const coded = (message, code) => Object.assign(new Error(message), { code });

/** @param {any} error */
const asNodeError = (error) => (error?.reason ? coded(error.message, CODES[error.reason] ?? "ECONNRESET") : error);

/** What clients expect of a request's socket: its idle timer, and a way to end the exchange. */
class Connection extends EventEmitter {
  connecting = false;
  destroyed = false;
  readable = true;
  writable = true;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  timer;

  /** @param {ClientRequest} request */
  constructor(request) {
    super();
    this.encrypted = request.protocol === "https:";
    this.destroy = (/** @type {Error=} */ error) => request.destroy(error);
  }

  /**
   * @param {number} delay
   * @param {() => void} [callback]
   */
  setTimeout(delay, callback) {
    clearTimeout(this.timer);
    this.timer = delay > 0 && !this.destroyed ? setTimeout(() => this.emit("timeout"), delay).unref() : undefined;
    return callback ? this.once("timeout", callback) : this;
  }

  setKeepAlive() {
    return this;
  }

  setNoDelay() {
    return this;
  }

  ref() {
    return this;
  }

  unref() {
    return this;
  }
}

export class IncomingMessage extends Readable {
  httpVersion = "1.1";
  httpVersionMajor = 1;
  httpVersionMinor = 1;
  aborted = false;
  complete = false;
  /** @type {Record<string, any>} */
  headers = {};
  /** @type {string[]} */
  rawHeaders = [];
  trailers = {};
  /** @type {string[]} */
  rawTrailers = [];
  url = "";

  /** @param {Connection} socket */
  constructor(socket) {
    super();
    this.socket = socket;
    this.connection = socket;
  }

  /** @param {[string, string][]} headers */
  _addHeaders(headers) {
    for (const [name, value] of headers) {
      this.rawHeaders.push(name, value);
      if (name === "set-cookie") (this.headers[name] ??= []).push(value);
      else if (!Object.hasOwn(this.headers, name)) this.headers[name] = value;
      else if (!SINGLE_HEADERS.includes(name)) this.headers[name] += `, ${value}`;
    }
  }

  _read() {}

  /** @type {Readable["_destroy"]} */
  _destroy(error, done) {
    if (!this.complete) {
      this.aborted = true;
      this.emit("aborted");
    }
    this.socket.destroy(undefined);
    // As in Node, a response that breaks off is no uncaught error.
    nextTick(done, this.listenerCount("error") > 0 ? error : null);
  }

  /** @type {(delay: number, callback?: () => void) => this} */
  setTimeout(delay, callback) {
    this.socket.setTimeout(delay, callback);
    return this;
  }
}

export class ClientRequest extends Writable {
  aborted = false;
  reusedSocket = false;
  /** @type {IncomingMessage | null} */
  res = null;
  /** @type {Uint8Array[]} */
  #chunks = [];
  #stop = new AbortController();
  #headers;
  #authority;

  /** @param {Record<string, any>} options With all the defaults filled in. */
  constructor(options) {
    super({ autoDestroy: false });
    needInstance("an HTTP request");
    const setting = CONNECTION_OPTIONS.find((name) => options[name] || options.agent?.options?.[name]);
    if (setting) throw unsupported(`the option \`${setting}\` of an HTTP request`);
    if (options.agent?.connect || options.agent?.proxy)
      throw unsupported("an HTTP agent that makes its own connections");
    this.agent = options.agent;
    this.protocol = options.protocol;
    this.method = options.method;
    this.host = options.host;
    this.path = options.path;
    const port = Number(options.port) === (this.protocol === "https:" ? 443 : 80) ? "" : `:${options.port}`;
    this.#authority = (this.host.includes(":") ? `[${this.host}]` : this.host) + port;
    this.#headers = new HeaderStore(options.headers);
    if (!this.hasHeader("host")) this.setHeader("Host", this.#authority);
    if (options.auth && !this.hasHeader("authorization")) {
      this.setHeader("Authorization", `Basic ${Buffer.from(options.auth).toString("base64")}`);
    }
    this.socket = new Connection(this);
    this.connection = this.socket;
    this.socket.on("timeout", () => {
      this.emit("timeout");
      this.res?.emit("timeout");
    });
    if (options.timeout) this.setTimeout(options.timeout);
    if (options.signal) this.#obey(options.signal);
    nextTick(() => this.destroyed || this.emit("socket", this.socket));
  }

  /** @param {AbortSignal} signal */
  #obey(signal) {
    const abort = () => {
      const error = coded("The operation was aborted", "ABORT_ERR");
      this.destroy(Object.assign(error, { name: "AbortError", cause: signal.reason }));
    };
    if (signal.aborted) return nextTick(abort);
    signal.addEventListener("abort", abort);
    this.once("close", () => signal.removeEventListener("abort", abort));
  }

  /** @type {Writable["_write"]} */
  _write(chunk, _, done) {
    this.#headers.markSent();
    this.#chunks.push(Buffer.from(chunk));
    done();
  }

  /** @type {Writable["_final"]} */
  _final(done) {
    this.#headers.markSent();
    done();
    this.#exchange().catch((error) => this.destroy(asNodeError(error)));
  }

  async #exchange() {
    const hasBody = this.#chunks.length > 0 || ["POST", "PUT", "PATCH"].includes(this.method);
    // Node sends the path as it is given, and a URL would tidy it.
    const origin = `${this.protocol}//${this.#authority}`;
    const url = { protocol: this.protocol, host: this.#authority, origin, pathname: this.path, search: "" };
    const { status, headers, body } = await send({
      method: this.method,
      url: /** @type {URL} */ (url),
      headers: this.#sentHeaders(),
      body: hasBody ? Buffer.concat(this.#chunks.splice(0)) : undefined,
      signal: this.#stop.signal,
    });
    if (this.destroyed) return;
    const head = { statusCode: status, statusMessage: STATUS_CODES[status] ?? "", req: this };
    const response = Object.assign(new IncomingMessage(this.socket), head);
    response._addHeaders(headers);
    this.res = response;
    // Through the loop, so that what a listener throws is an uncaught error, and not this request's.
    await new Promise((resolve) => {
      nextTick(() => this.emit("response", response) || response.resume());
      nextTick(resolve);
    });
    const reader = body.getReader();
    for (let next; !(next = await reader.read()).done;) {
      this.socket.timer?.refresh();
      response.push(asBuffer(next.value));
    }
    response.complete = true;
    this.socket.setTimeout(0);
    response.push(null);
  }

  #sentHeaders() {
    /** @type {Map<string, string>} */
    const headers = new Map();
    for (const [name, value] of Object.entries(this.getHeaders())) {
      if (!HOP_HEADERS.includes(name)) headers.set(name, [value].flat().join(name === "cookie" ? "; " : ", "));
    }
    if (headers.get("host")?.replace(/:(80|443)$/, "") === this.#authority) headers.delete("host");
    const encodings = headers.get("accept-encoding")?.split(/\s*,\s*/);
    const decodable = encodings?.filter((encoding) => !/^(br|zstd)\b/.test(encoding));
    if (decodable) headers.set("accept-encoding", decodable.join(", ") || "identity");
    return headers;
  }

  /** @type {Writable["_destroy"]} */
  _destroy(error, done) {
    this.socket.setTimeout(0);
    this.socket.destroyed = true;
    if (!this.res?.complete) {
      this.#stop.abort();
      this.res?.destroy(coded("aborted", "ECONNRESET"));
    }
    done(error ?? (this.res ? null : coded("socket hang up", "ECONNRESET")));
  }

  abort() {
    if (!this.aborted) nextTick(() => this.emit("abort"));
    this.aborted = true;
    this.destroy();
  }

  get finished() {
    return this.writableEnded;
  }

  get headersSent() {
    return this.#headers.sent;
  }

  /** @type {(name: string, value: unknown) => this} */
  setHeader(name, value) {
    this.#headers.set(name, value);
    return this;
  }

  /** @type {(name: string, value: unknown) => this} */
  appendHeader(name, value) {
    this.#headers.append(name, value);
    return this;
  }

  /** @param {string} name */
  getHeader(name) {
    return this.#headers.get(name);
  }

  /** @param {string} name */
  hasHeader(name) {
    return this.#headers.has(name);
  }

  /** @param {string} name */
  removeHeader(name) {
    this.#headers.delete(name);
  }

  getHeaders() {
    return this.#headers.object();
  }

  getHeaderNames() {
    return this.#headers.names();
  }

  getRawHeaderNames() {
    return this.#headers.rawNames();
  }

  /** The request goes out whole, when it is ended. */
  flushHeaders() {
    this.#headers.markSent();
  }

  /** @type {(delay: number, callback?: () => void) => this} */
  setTimeout(delay, callback) {
    this.socket.setTimeout(delay);
    return callback ? this.once("timeout", callback) : this;
  }

  setNoDelay() {}

  setSocketKeepAlive() {}
}
