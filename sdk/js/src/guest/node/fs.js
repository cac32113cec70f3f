// `node:fs` and `node:fs/promises`. They are jco's, over WASI, with some forms of call that jco leaves out.

import { Buffer } from "node:buffer";
import { createInterface } from "node:readline";
import { createFs } from "jco-std/fs/callbacks.js";
import { FileHandle, FsCore } from "jco-std/fs/core.js";
import { createFsPromises } from "jco-std/fs/promises.js";

import { nextTick } from "../timers.js";
import * as host from "./files/host.js";
import { completed } from "./lacking.js";

/** @param {unknown} file */
const unwrapped = (file) => (file instanceof FileHandle ? /** @type {any} */ (file).fd : file);

class Core extends FsCore {
  /** @type {(path: unknown, options?: { recursive?: boolean }) => void} */
  rmdirSync(path, options) {
    return options?.recursive ? super.rmSync(path, options) : super.rmdirSync(path);
  }

  /** @type {(path: unknown, flags?: unknown) => number} */
  openSync(path, flags) {
    return super.openSync(path, flags ?? "r");
  }

  /**
   * jco writes a string with no position at the start of the file.
   * @type {(fd: number, data: unknown, offset?: unknown, ...rest: unknown[]) => number}
   */
  writeSync(fd, data, offset, ...rest) {
    return super.writeSync(fd, data, offset ?? (typeof data === "string" ? null : 0), ...rest);
  }

  /** @type {(fd: number, buffer: unknown, offset?: any, length?: number, position?: unknown) => number} */
  readSync(fd, buffer, offset, length, position) {
    const options = typeof offset === "object" && offset !== null ? offset : { offset, length, position };
    return super.readSync(fd, buffer, { ...options, position: options.position < 0 ? null : options.position });
  }
}

const core = new /** @type {any} */ (Core)(host);

/**
 * @param {string} flag
 * @returns {(file: unknown, data: any, options?: any) => Promise<void>}
 */
const writer = (flag) => async (file, data, options) => {
  const settings = { flag, ...(typeof options === "string" ? { encoding: options } : options) };
  const isWhole = typeof data === "string" || ArrayBuffer.isView(data);
  if (isWhole || !(data?.[Symbol.asyncIterator] ?? data?.[Symbol.iterator])) {
    return core.writeFileSync(unwrapped(file), data, settings);
  }
  const fd = file instanceof FileHandle ? unwrapped(file) : core.openSync(file, settings.flag);
  try {
    for await (const chunk of data) core.writeFileSync(fd, chunk, settings);
  } finally {
    if (!(file instanceof FileHandle)) core.closeSync(fd);
  }
};

export const promises = completed("fs/promises", {
  ...createFsPromises(core),
  appendFile: writer("a"),
  /** @type {(file: unknown, options?: unknown) => Promise<unknown>} */
  readFile: async (file, options) => core.readFileSync(unwrapped(file), options),
  writeFile: writer("w"),
});

const { read, write } = FileHandle.prototype;
FileHandle.prototype.write = function (/** @type {unknown} */ data, /** @type {unknown[]} */ ...[offset, ...rest]) {
  return write.call(this, data, offset ?? null, ...rest);
};
FileHandle.prototype.read = function (/** @type {any} */ buffer, /** @type {unknown[]} */ ...[offset, ...rest]) {
  if (ArrayBuffer.isView(buffer)) return read.call(this, buffer, offset ?? 0, ...rest);
  return read.call(this, buffer?.buffer ?? Buffer.alloc(16384), buffer ?? {});
};
FileHandle.prototype.readLines = function (/** @type {object} */ options) {
  return createInterface({ input: this.createReadStream(options), crlfDelay: Infinity });
};

const fs = createFs(core, promises);
const { F_OK, R_OK, W_OK, X_OK } = fs.constants;

/** @type {(path: unknown, callback: Function) => void} */
const exists = (path, callback) => nextTick(callback, fs.existsSync(path));
Object.defineProperty(exists, Symbol.for("nodejs.util.promisify.custom"), {
  value: async (/** @type {unknown} */ path) => fs.existsSync(path),
});

export default Object.assign(fs, { F_OK, R_OK, W_OK, X_OK, exists });
