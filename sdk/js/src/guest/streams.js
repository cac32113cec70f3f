// WASI's handles and streams.

export const READ_BYTES = 1n << 20n;
/** The most that `blocking-write-and-flush` takes. */
const WRITE_BYTES = 4096;

/**
 * Lends `handle` to `use`, and then drops it. The host limits how many a plugin may hold.
 * @template T
 * @param {any} handle
 * @param {(handle: any) => T} use
 */
export function using(handle, use) {
  try {
    return use(handle);
  } finally {
    handle[Symbol.dispose]();
  }
}

/** @param {any} stream */
export function readAll(stream) {
  const chunks = [];
  try {
    for (;;) chunks.push(stream.blockingRead(READ_BYTES));
  } catch (error) {
    if (/** @type {any} */ (error).payload?.tag !== "closed") throw error;
  }
  const bytes = new Uint8Array(chunks.reduce((length, chunk) => length + chunk.length, 0));
  let offset = 0;
  for (const chunk of chunks) {
    bytes.set(chunk, offset);
    offset += chunk.length;
  }
  return bytes;
}

/**
 * @param {any} stream
 * @param {Uint8Array} bytes
 */
export function writeAll(stream, bytes) {
  for (let start = 0; start < bytes.length; start += WRITE_BYTES) {
    stream.blockingWriteAndFlush(bytes.subarray(start, start + WRITE_BYTES));
  }
}
