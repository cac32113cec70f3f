// A file that is open. WASI keeps no position, so this does.

import { Buffer } from "node:buffer";
import { constants } from "jco-std/fs/constants.js";

import { fail, problemOf } from "./errors.js";
import { FOLLOW, locate, NO_FOLLOW } from "./paths.js";

const { O_APPEND, O_CREAT, O_DIRECTORY, O_EXCL, O_NOFOLLOW, O_RDWR, O_TRUNC, O_WRONLY } = constants;
/** The host gives no more than this at once, so a shorter read has reached the end. */
const READ_BYTES = 1 << 16;

/** @param {string | number} flags */
function bitsOf(flags) {
  if (typeof flags === "number") return flags;
  if (!/^(rs?|sr|[wa][xs]?|[xs][wa])\+?$/.test(flags)) {
    const error = new TypeError(`The argument 'flags' is invalid. Received '${flags}'`);
    throw Object.assign(error, { code: "ERR_INVALID_ARG_VALUE" });
  }
  let bits = flags.includes("r") ? 0 : O_CREAT | (flags.includes("a") ? O_APPEND : O_TRUNC);
  if (flags.includes("x")) bits |= O_EXCL;
  if (flags.includes("+")) return bits | O_RDWR;
  return flags.includes("r") ? bits : bits | O_WRONLY;
}

export class OpenFile {
  position = 0;

  /**
   * @param {string} path
   * @param {string | number} flags
   */
  constructor(path, flags) {
    const bits = flags === "r" ? 0 : bitsOf(flags);
    const [folder, within] = locate(path);
    this.folder = folder;
    this.reads = !(bits & O_WRONLY);
    this.writes = Boolean(bits & (O_WRONLY | O_RDWR));
    this.appends = Boolean(bits & O_APPEND);
    const opening = {
      create: bits & O_CREAT,
      directory: bits & O_DIRECTORY,
      exclusive: bits & O_EXCL,
      truncate: bits & O_TRUNC,
    };
    const access = { read: this.reads, write: this.writes };
    this.handle = folder.openAt(bits & O_NOFOLLOW ? NO_FOLLOW : FOLLOW, within, opening, access);
  }

  /**
   * @param {number} length
   * @param {number} [position] Without it, this reads from the file's position and moves that.
   * @returns {Uint8Array}
   */
  read(length, position) {
    if (!this.reads) fail("bad-descriptor");
    const chunks = [];
    let count = 0;
    while (count < length) {
      const wanted = Math.min(length - count, READ_BYTES);
      const chunk = this.#readAt((position ?? this.position) + count, wanted);
      chunks.push(new Uint8Array(chunk.buffer));
      count += chunk.length;
      if (chunk.length < wanted) break;
    }
    if (position === undefined) this.position += count;
    return chunks.length === 1 ? chunks[0] : Buffer.concat(chunks);
  }

  /**
   * @param {number} position
   * @param {number} length
   * @returns {Uint8Array}
   */
  #readAt(position, length) {
    try {
      return this.handle.read(length, position)[0];
    } catch (error) {
      // WASI has one error for a folder and for a handle that may not read.
      if (problemOf(error) === "bad-descriptor") fail("is-directory");
      throw error;
    }
  }

  /**
   * @param {Uint8Array} bytes
   * @param {number} [position]
   */
  write(bytes, position) {
    if (!this.writes) fail("bad-descriptor");
    const start = this.appends ? Number(this.handle.stat().size) : (position ?? this.position);
    for (let count = 0; count < bytes.length;) {
      count += Number(this.handle.write(bytes.subarray(count), start + count));
    }
    if (position === undefined) this.position = start + bytes.length;
    return bytes.length;
  }

  [Symbol.dispose]() {
    this.handle[Symbol.dispose]();
  }
}
