// `node:zlib`. It is jco's, over pako, which is zlib in JavaScript.

import { Buffer } from "node:buffer";
import { createZlib } from "jco-std/zlib/core.js";
import { constants, Deflate, Inflate } from "pako";

import { unsupported } from "./lacking.js";

/** @typedef {{ windowBits?: number, finishFlush?: number, maxOutputLength?: number }} Options */

/** @type {Record<string, [any, (bits: number) => number]>} zlib tells the formats apart by `windowBits`. */
const FORMATS = {
  deflate: [Deflate, (bits) => bits],
  deflateraw: [Deflate, (bits) => -bits],
  gzip: [Deflate, (bits) => bits + 16],
  inflate: [Inflate, (bits) => bits],
  inflateraw: [Inflate, (bits) => -bits],
  gunzip: [Inflate, (bits) => bits + 16],
  unzip: [Inflate, (bits) => bits + 32],
};

/**
 * @param {number} errno
 * @param {string} message
 */
function failure(errno, message) {
  return Object.assign(new Error(message), { errno, code: zlib.codes[errno] });
}

/**
 * @param {string} algorithm
 * @param {Options} options
 */
function open(algorithm, { windowBits = 15, finishFlush = constants.Z_FINISH, maxOutputLength, ...options }) {
  if (!FORMATS[algorithm]) throw unsupported(`${algorithm} of node:zlib`);
  const [Codec, bitsFor] = FORMATS[algorithm];
  const codec = new Codec({ ...options, windowBits: bitsFor(windowBits) });
  /** @type {Uint8Array[]} */
  const chunks = [];
  let [bytesWritten, made] = [0, 0];
  codec.onData = (/** @type {Uint8Array} */ chunk) => {
    made += chunk.length;
    if (made > (maxOutputLength ?? Infinity)) {
      const error = new RangeError(`Cannot create a Buffer larger than ${maxOutputLength} bytes`);
      throw Object.assign(error, { code: "ERR_BUFFER_TOO_LARGE" });
    }
    chunks.push(chunk);
  };
  const push = (/** @type {Uint8Array} */ bytes, /** @type {number} */ flush) => {
    bytesWritten += bytes.length;
    if (!codec.ended) codec.push(bytes, flush);
    if (codec.err) throw failure(codec.err, codec.msg);
    return { bytesWritten, data: Buffer.concat(chunks.splice(0)) };
  };
  return {
    write: (/** @type {Uint8Array} */ bytes) => push(bytes, constants.Z_NO_FLUSH),
    flush: (/** @type {number} */ kind) => push(new Uint8Array(), kind),
    finish() {
      if (Codec === Deflate) return push(new Uint8Array(), finishFlush);
      if (!codec.ended && finishFlush === constants.Z_FINISH && bytesWritten > 0) {
        throw failure(constants.Z_BUF_ERROR, "unexpected end of file");
      }
      // pako holds back a chunk until it is full or the stream has ended.
      const { output, next_out: length } = codec.strm;
      return { bytesWritten, data: codec.ended || !output ? new Uint8Array() : output.subarray(0, length) };
    },
    close() {},
    params() {
      throw unsupported("params() of a zlib stream");
    },
    reset() {
      throw unsupported("reset() of a zlib stream");
    },
  };
}

/** @type {any} */
const zlib = createZlib({
  open,
  /** @type {(algorithm: string, bytes: Uint8Array, options: Options) => object} */
  compress(algorithm, bytes, options) {
    const codec = open(algorithm, options);
    const [first, last] = [codec.write(bytes), codec.finish()];
    return { bytesWritten: last.bytesWritten, data: Buffer.concat([first.data, last.data]) };
  },
  crc32() {
    throw unsupported("crc32 of node:zlib");
  },
});

// Clients ask servers for zstd if these exist. jco refuses the constants at the top, which old packages use.
const kept = Object.entries(zlib).filter(([name]) => !/zstd/i.test(name));
const oldConstants = Object.entries(zlib.constants).filter(([name]) => name.startsWith("Z_"));

export default Object.fromEntries([...oldConstants, ...kept]);
