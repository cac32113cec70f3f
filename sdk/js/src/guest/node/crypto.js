// `node:crypto`. It is jco's, with MD5, and with randomness of any length.

import { Buffer } from "node:buffer";
import { md5 } from "@noble/hashes/legacy";
import crypto from "jco-std/crypto/index.js";

import { nextTick } from "../timers.js";

/** The most that `getRandomValues` gives at once. */
const RANDOM_BYTES = 65536;

/** @param {any} state */
function md5Hash(state) {
  return {
    /** @type {(data: any, encoding?: BufferEncoding) => unknown} */
    update(data, encoding) {
      state.update(typeof data === "string" ? Buffer.from(data, encoding) : data);
      return this;
    },
    copy: () => md5Hash(state.clone()),
    /** @param {BufferEncoding | "buffer"} [encoding] */
    digest(encoding) {
      const digest = Buffer.from(state.digest());
      return encoding && encoding !== "buffer" ? digest.toString(encoding) : digest;
    },
  };
}

/** @param {string} algorithm */
const createHash = (algorithm) => (/^md5$/i.test(algorithm) ? md5Hash(md5.create()) : crypto.createHash(algorithm));

/**
 * @param {number} size
 * @param {Function} [callback]
 */
function randomBytes(size, callback) {
  const bytes = Buffer.alloc(size);
  for (let start = 0; start < size; start += RANDOM_BYTES) {
    crypto.randomFillSync(bytes, start, Math.min(RANDOM_BYTES, size - start));
  }
  return callback ? nextTick(callback, null, bytes) : bytes;
}

export default {
  ...crypto,
  createHash,
  getHashes: () => ["md5", ...crypto.getHashes()],
  /** @type {(algorithm: string, data: unknown, encoding?: string) => unknown} */
  hash: (algorithm, data, encoding = "hex") => createHash(algorithm).update(data).digest(encoding),
  randomBytes,
  // jco's stand-ins for these cannot be the `this` of their methods.
  subtle: globalThis.crypto.subtle,
  webcrypto: globalThis.crypto,
};
