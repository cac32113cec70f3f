// `fetch`. The engine's own follows no redirects, gives no reason for a failure, and never drops a handle.

/** @import { Outgoing } from "./wire.js" */

import { STATUS_TEXTS } from "../../tables/index.js";
import { acceptedCodings, decoded } from "./decompression.js";
import { send } from "./wire.js";

const MAX_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];
const WITHOUT_BODY = [204, 205, 304];
const DEFAULT_HEADERS = { "user-agent": "toolyard", accept: "*/*" };

/** @type {typeof globalThis.fetch} */
export async function fetch(input, init = {}) {
  const given = input instanceof Request ? input : undefined;
  const redirect = init.redirect ?? given?.redirect ?? "follow";
  let request = await outgoing(new Request(input, init), init.signal ?? given?.signal);
  for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
    const { protocol, href } = request.url;
    if (protocol !== "http:" && protocol !== "https:") throw new TypeError(`\`${href}\` is not an http or https URL`);
    request.signal?.throwIfAborted();
    const { status, headers, body } = await send(request);
    const location = REDIRECTS.includes(status) && new Map(headers).get("location");
    if (!location || redirect === "manual") {
      const hasBody = request.method !== "HEAD" && !WITHOUT_BODY.includes(status);
      // `wasi:http` does not pass the server's own words on.
      const head = { status, statusText: STATUS_TEXTS[status], headers };
      const response = new Response(hasBody ? decoded(body, headers, request.url) : null, head);
      const url = href.replace(/#.*/, "");
      return Object.defineProperties(response, { url: { value: url }, redirected: { value: hops > 0 } });
    }
    if (redirect === "error") throw new TypeError(`${href} answered with a redirect`);
    request = redirected(request, status, new URL(location, href));
  }
  throw new TypeError(`there were more than ${MAX_REDIRECTS} redirects`);
}

/**
 * @param {Request} request
 * @param {AbortSignal | null} [signal]
 * @returns {Promise<Outgoing>}
 */
async function outgoing(request, signal) {
  const { method } = request;
  const headers = new Map([...Object.entries(DEFAULT_HEADERS), ...request.headers]);
  // A part of a compressed body could not be read.
  headers.set("accept-encoding", headers.has("range") ? "identity" : acceptedCodings(headers.get("accept-encoding")));
  // Read whole, so that it has a length and can be sent again.
  const bytes = new Uint8Array(method === "GET" || method === "HEAD" ? [] : await request.arrayBuffer());
  const hasBody = bytes.length > 0 || ["POST", "PUT", "PATCH"].includes(method);
  return { method, url: new URL(request.url), headers, body: hasBody ? bytes : undefined, signal };
}

/**
 * @param {Outgoing} sent
 * @param {number} status
 * @param {URL} url
 * @returns {Outgoing}
 */
function redirected(sent, status, url) {
  const becomesGet = status === 303 ? sent.method !== "HEAD" : status < 303 && sent.method === "POST";
  const isDropped = (/** @type {string} */ name) =>
    (becomesGet && name.startsWith("content-")) ||
    (url.origin !== sent.url.origin && (name === "authorization" || name === "cookie"));
  const headers = new Map([...sent.headers].filter(([name]) => !isDropped(name)));
  return { ...sent, url, headers, ...(becomesGet && { method: "GET", body: undefined }) };
}
