// Between `wasi:http/incoming-handler` and the web's `Request` and `Response`.

import { OutgoingBody, OutgoingResponse, ResponseOutparam } from "wasi:http/types@0.2.12";

import { readAll, using, writeAll } from "./streams.js";
import { fromFields, toFields } from "./wire.js";

/** @param {any} incoming */
export function receive(incoming) {
  return using(incoming, () => {
    const { tag, val } = incoming.method();
    const method = val ?? tag.toUpperCase();
    const headers = using(incoming.headers(), fromFields);
    const bytes = using(incoming.consume(), (body) => using(body.stream(), readAll));
    const url = `http://${incoming.authority() ?? "localhost"}${incoming.pathWithQuery() ?? "/"}`;
    return new Request(url, { method, headers, body: method === "GET" || method === "HEAD" ? undefined : bytes });
  });
}

/**
 * Does all that can fail, and returns the function that answers the request.
 * @param {Response} response
 */
export async function prepare(response) {
  const bytes = new Uint8Array(await response.arrayBuffer());
  const outgoing = new OutgoingResponse(toFields(response.headers));
  outgoing.setStatusCode(response.status);
  return (/** @type {unknown} */ out) => {
    const body = outgoing.body();
    ResponseOutparam.set(out, { tag: "ok", val: outgoing });
    using(body.write(), (stream) => writeAll(stream, bytes));
    OutgoingBody.finish(body, undefined);
  };
}
