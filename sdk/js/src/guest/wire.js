// One exchange over `wasi:http`.

import { handle } from "wasi:http/outgoing-handler@0.2.12";
import { Fields, httpErrorCode, OutgoingBody, OutgoingRequest } from "wasi:http/types@0.2.12";

import { READ_BYTES, using } from "./streams.js";
import { ABANDONED, ready } from "./waiting.js";

/**
 * @typedef {object} Outgoing
 * @property {string} method
 * @property {URL} url
 * @property {Map<string, string>} headers
 * @property {Uint8Array} [body]
 * @property {AbortSignal | null} [signal]
 */

/** @type {Record<string, string>} */
const PROBLEMS = {
  // The host adds which grant is missing to the call's result.
  "HTTP-request-denied": "the host refused it",
  "connection-refused": "the connection was refused",
  "HTTP-response-timeout": "the server did not answer in time",
  "HTTP-response-incomplete": "the response broke off",
  "HTTP-response-body-size": "the body is too large",
};

/** @param {Iterable<[string, string]>} headers */
export function toFields(headers) {
  const fields = new Fields();
  for (const [name, value] of headers) {
    try {
      const bytes = Uint8Array.from(value, (character) => character.charCodeAt(0));
      fields.append(name, bytes);
    } catch {
      throw new TypeError(`the header \`${name}\` cannot be sent`);
    }
  }
  return fields;
}

/**
 * @param {{ entries(): [string, Uint8Array][] }} fields
 * @returns {[string, string][]}
 */
export const fromFields = (fields) => fields.entries().map(([name, value]) => [name, String.fromCharCode(...value)]);

/**
 * Resolves once the response's head has come.
 * @param {Outgoing} request
 * @returns {Promise<{ status: number, headers: [string, string][], body: ReadableStream }>}
 */
export async function send(request) {
  let pending;
  try {
    const outgoing = toOutgoing(request);
    const body = request.body && outgoing.body();
    pending = handle(outgoing, undefined);
    if (request.body) await write(body, request.body, request.signal);
    await ready(pending, request.signal);
    const { tag, val } = pending.get().val;
    if (tag === "err") throw { payload: val };
    return using(val, (response) => ({
      status: response.status(),
      headers: using(response.headers(), fromFields),
      body: new ReadableStream({ start: (controller) => void read(response.consume(), controller, request) }),
    }));
  } catch (error) {
    // The call is over, and nothing of the plugin's may run on.
    if (error === ABANDONED) return new Promise(() => {});
    throw explained(error, request);
  } finally {
    pending?.[Symbol.dispose]();
  }
}

/** @param {Outgoing} request */
function toOutgoing({ method, url, headers, body }) {
  const sent = new Map(headers);
  if (body) sent.set("content-length", `${body.length}`);
  else sent.delete("content-length");
  const outgoing = new OutgoingRequest(toFields(sent));
  outgoing.setMethod({ tag: "other", val: method });
  outgoing.setScheme({ tag: url.protocol === "https:" ? "HTTPS" : "HTTP" });
  outgoing.setAuthority(url.host);
  outgoing.setPathWithQuery(url.pathname + url.search);
  return outgoing;
}

/**
 * @param {any} body
 * @param {Uint8Array} bytes
 * @param {AbortSignal | null} [signal]
 */
async function write(body, bytes, signal) {
  const stream = body.write();
  try {
    try {
      for (let sent = 0; sent < bytes.length;) {
        const piece = bytes.subarray(sent, sent + Number(stream.checkWrite()));
        if (piece.length > 0) stream.write(piece);
        else await ready(stream, signal);
        sent += piece.length;
      }
    } finally {
      stream[Symbol.dispose]();
    }
    OutgoingBody.finish(body, undefined);
  } catch (error) {
    // If the body cannot be sent, the response, or its error, says why.
    if (!(/** @type {any} */ (error)?.payload)) throw error;
  }
}

/**
 * Reads the body whether or not the plugin does, since that is what frees its handles.
 * @param {any} body
 * @param {ReadableStreamDefaultController} controller
 * @param {Outgoing} request
 */
async function read(body, controller, request) {
  const stream = body.stream();
  try {
    for (;;) {
      const chunk = stream.read(READ_BYTES);
      if (chunk.length > 0) controller.enqueue(chunk);
      else await ready(stream, request.signal);
    }
  } catch (error) {
    const { tag, val } = /** @type {any} */ (error)?.payload ?? {};
    if (tag === "closed") close(controller);
    else if (tag) controller.error(explained({ payload: using(val, httpErrorCode) ?? { tag } }, request));
    else if (error !== ABANDONED) controller.error(error);
  } finally {
    stream[Symbol.dispose]();
    body[Symbol.dispose]();
  }
}

/** @param {ReadableStreamDefaultController} controller */
function close(controller) {
  try {
    controller.close();
  } catch {
    // The plugin has cancelled the stream.
  }
}

/**
 * @param {any} error
 * @param {Outgoing} request
 */
function explained(error, { url }) {
  if (!error?.payload) return error;
  const { tag, val } = error.payload;
  const problem = PROBLEMS[tag] ?? (typeof val === "string" ? val : tag.replaceAll("-", " "));
  const failure = new TypeError(`the request to ${url.origin} failed: ${problem}`);
  return Object.assign(failure, { isDenial: tag === "HTTP-request-denied", reason: tag });
}
