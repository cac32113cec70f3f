// `node:buffer`. It is unenv's, with the engine's own codecs, which are far faster, and with base64url.

import { Buffer, INSPECT_MAX_BYTES, kMaxLength, SlowBuffer } from "unenv/node/internal/buffer/buffer";

import { failing } from "./lacking.js";

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const { alloc, allocUnsafe, byteLength, from, isEncoding } = Buffer;
const { fill, indexOf, toString, write } = Buffer.prototype;
const bytesPrototype = /** @type {any} */ (Uint8Array.prototype);

const isUtf8Name = (/** @type {unknown} */ name) => name === undefined || name === "utf8" || name === "utf-8";
const plain = (/** @type {unknown} */ encoding) => (encoding === "base64url" ? "base64" : encoding);

/** Makes a Buffer directly. Changing the prototype of an array, as unenv does, is slow. */
const create = (/** @type {unknown[]} */ ...args) => Reflect.construct(Uint8Array, args, Buffer);

/**
 * A Buffer on the same memory as `bytes`.
 * @param {ArrayBufferView} bytes
 * @returns {import("node:buffer").Buffer}
 */
export const asBuffer = (bytes) => create(bytes.buffer, bytes.byteOffset, bytes.byteLength);

/** @param {string} text */
function fromBase64(text) {
  try {
    return asBuffer(/** @type {any} */ (Uint8Array).fromBase64(text));
  } catch {
    // Node also takes the other alphabet, and skips what is in neither.
    return from(text, "base64");
  }
}

Object.assign(Buffer, {
  /** @type {(value: any, encoding?: any, length?: number) => unknown} */
  from(value, encoding, length) {
    if (typeof value !== "string") return value instanceof Uint8Array ? create(value) : from(value, encoding, length);
    if (isUtf8Name(encoding)) return asBuffer(encoder.encode(value));
    return plain(encoding) === "base64" ? fromBase64(value) : from(value, encoding);
  },
  /** @type {(value: any, encoding?: any) => number} */
  byteLength(value, encoding) {
    if (typeof value === "string" && isUtf8Name(encoding)) return encoder.encode(value).length;
    return byteLength(value, plain(encoding));
  },
  /** @type {(size: number, value?: unknown, encoding?: string) => unknown} */
  alloc: (size, value, encoding) => alloc(size, value, plain(encoding)),
  allocUnsafe: (/** @type {number} */ size) => (Number.isInteger(size) && size >= 0 ? create(size) : allocUnsafe(size)),
  isEncoding: (/** @type {string} */ encoding) => isEncoding(plain(encoding)),
});

Object.assign(Buffer.prototype, {
  /** @type {(this: Uint8Array, encoding?: string, start?: number, end?: number) => string} */
  toString(encoding, start = 0, end = Infinity) {
    const first = Math.min(Math.max(Math.trunc(start) || 0, 0), this.length);
    const last = Math.min(Math.max(Math.trunc(end) || 0, first), this.length);
    const bytes = /** @type {any} */ (new Uint8Array(this.buffer, this.byteOffset + first, last - first));
    if (isUtf8Name(encoding)) return decoder.decode(bytes);
    if (encoding === "hex") return bytes.toHex();
    if (encoding === "base64") return bytes.toBase64();
    if (encoding === "base64url") return bytes.toBase64({ alphabet: "base64url", omitPadding: true });
    return toString.call(this, encoding, first, last);
  },
  /** @type {(this: Uint8Array, value: any, offset?: any, encoding?: string) => number} */
  indexOf(value, offset, encoding) {
    const isOneByte = typeof value === "string" && value.length === 1 && value < "\x80" && encoding === undefined;
    if (!isOneByte || typeof offset === "string") return indexOf.call(this, value, offset, encoding);
    return bytesPrototype.indexOf.call(this, value.charCodeAt(0), offset);
  },
  /** @type {(this: Uint8Array, start?: number, end?: number) => unknown} */
  subarray(start = 0, end = Infinity) {
    const first = position(start, this.length);
    const last = position(end, this.length);
    return create(this.buffer, this.byteOffset + first, Math.max(last - first, 0));
  },
  /** @type {(value: unknown, ...rest: unknown[]) => unknown} */
  write(value, ...rest) {
    return write.call(this, value, ...rest.map(plain));
  },
  /** @type {(value: unknown, ...rest: unknown[]) => unknown} */
  fill(value, ...rest) {
    return fill.call(this, value, ...rest.map(plain));
  },
});
Buffer.prototype.slice = Buffer.prototype.subarray;
for (const encoding of ["ascii", "base64", "base64url", "hex", "latin1", "ucs2", "utf8"]) {
  Buffer.prototype[`${encoding}Slice`] = function (/** @type {number} */ start, /** @type {number} */ end) {
    return this.toString(encoding, start, end);
  };
}

/**
 * @param {number} index From the end, if it is negative.
 * @param {number} length
 */
function position(index, length) {
  const whole = Math.trunc(index) || 0;
  return whole < 0 ? Math.max(length + whole, 0) : Math.min(whole, length);
}

/** @param {ArrayBuffer | ArrayBufferView} data */
const bytesOf = (data) => (ArrayBuffer.isView(data) ? asBuffer(data) : new Uint8Array(data));

/** @param {ArrayBuffer | ArrayBufferView} data */
function isUtf8(data) {
  try {
    new TextDecoder("utf-8", { fatal: true }).decode(bytesOf(data));
    return true;
  } catch {
    return false;
  }
}

const kStringMaxLength = 2 ** 29 - 24;

Object.assign(globalThis, { Buffer });

export { Buffer };
export default {
  Blob,
  Buffer,
  File,
  INSPECT_MAX_BYTES,
  SlowBuffer,
  atob,
  btoa,
  constants: { MAX_LENGTH: kMaxLength, MAX_STRING_LENGTH: kStringMaxLength },
  isAscii: (/** @type {ArrayBuffer | ArrayBufferView} */ data) => bytesOf(data).every((byte) => byte < 128),
  isUtf8,
  kMaxLength,
  kStringMaxLength,
  resolveObjectURL: failing("resolveObjectURL of node:buffer"),
  transcode: failing("transcode of node:buffer"),
};
