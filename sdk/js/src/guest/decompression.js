// Undoes a response's `Content-Encoding`, with the engine's zlib.

/** As much as the host's `limits.http_body` allows by default, which counts a body before it is decompressed. */
const MOST_MEBIBYTES = 64;
/** The engine inflates all that it is handed at once, and that may grow a thousandfold. */
const PIECE_BYTES = 4096;
const MOST_CODINGS = 5;

/**
 * An `Accept-Encoding` that asks for nothing which cannot be read.
 * @param {string} asked
 */
export function acceptedCodings(asked = "gzip, deflate") {
  const codings = asked.split(",").map((coding) => coding.trim());
  return codings.filter((coding) => /^(?:gzip|deflate|identity)\b/i.test(coding)).join(", ") || "identity";
}

/**
 * @param {ReadableStream<Uint8Array>} body
 * @param {[string, string][]} headers
 * @param {URL} url
 */
export function decoded(body, headers, { origin }) {
  const listed = headers.flatMap(([name, value]) =>
    name === "content-encoding" ? value.toLowerCase().split(",") : [],
  );
  const codings = listed.map((coding) => coding.trim());
  const fail = (/** @type {string} */ problem) => new TypeError(`the response from ${origin} ${problem}`);
  if (codings.length > MOST_CODINGS) throw fail(`has more than ${MOST_CODINGS} encodings`);
  for (const coding of codings.reverse()) {
    // Anything else is passed on, as Node does: some servers put `utf-8` or `none` here.
    if (["gzip", "x-gzip", "deflate"].includes(coding)) body = inflated(body, coding, fail);
    if (["br", "zstd"].includes(coding))
      throw fail(`is compressed with \`${coding}\`, and a plugin has only gzip and deflate`);
  }
  return body;
}

/**
 * Nothing is inflated until the plugin reads it, so no work is left over when a call ends.
 * @param {ReadableStream<Uint8Array>} body
 * @param {string} coding
 * @param {(problem: string) => Error} fail
 */
function inflated(body, coding, fail) {
  const input = body.getReader();
  const chunks = inflate(input, coding, fail);
  /** @type {import("node:stream/web").UnderlyingSource<Uint8Array>} */
  const source = {
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: (reason) => input.cancel(reason),
  };
  return new ReadableStream(source, { highWaterMark: 0 });
}

/**
 * @param {ReadableStreamDefaultReader<Uint8Array>} input
 * @param {string} coding
 * @param {(problem: string) => Error} fail
 */
async function* inflate(input, coding, fail) {
  const first = await input.read();
  if (first.done) return;
  // Some servers leave out the wrapper that `deflate` should have. Its first byte names method 8.
  const format = coding !== "deflate" ? "gzip" : (first.value[0] & 0x0f) === 8 ? "deflate" : "deflate-raw";
  const { readable, writable } = new DecompressionStream(format);
  const writer = writable.getWriter();

  /** @type {{ reason: unknown } | undefined} Why the body itself could not be read. */
  let broken;
  const readOn = () => input.read().catch((reason) => Promise.reject((broken = { reason })));
  const feed = async () => {
    for (let next = /** @type {Awaited<ReturnType<typeof readOn>>} */ (first); !next.done; next = await readOn()) {
      for (let start = 0; start < next.value.length; start += PIECE_BYTES) {
        await writer.write(next.value.subarray(start, start + PIECE_BYTES));
      }
    }
    await writer.close();
  };
  // The reader below gets each of these failures too.
  feed()
    .catch((error) => writer.abort(error))
    .catch(() => {});

  const output = readable.getReader();
  for (let size = 0; ;) {
    const { done, value } = await output.read().catch(() => {
      throw broken ? broken.reason : fail(`is not valid ${coding}`);
    });
    if (done) return;
    size += value.length;
    if (size > MOST_MEBIBYTES << 20) throw fail(`is more than ${MOST_MEBIBYTES} MiB once decompressed`);
    yield value;
  }
}
