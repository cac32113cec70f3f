// The whole-file part of `node:fs`, on the folders that the operator granted. The build puts it in that module's place.

import { Buffer } from "node:buffer";
import { getDirectories } from "wasi:filesystem/preopens@0.2.12";

import { host } from "../host.js";
import { readAll, using, writeAll } from "./streams.js";

/** @typedef {BufferEncoding | { encoding?: BufferEncoding | null, flag?: string } | null} FileOptions */

const FOLLOW = { symlinkFollow: true };
/** @type {Record<string, string>} */
const CODES = {
  access: "EACCES",
  exist: "EEXIST",
  invalid: "EINVAL",
  "is-directory": "EISDIR",
  loop: "ELOOP",
  "name-too-long": "ENAMETOOLONG",
  "no-entry": "ENOENT",
  "not-directory": "ENOTDIR",
  "not-empty": "ENOTEMPTY",
  "not-permitted": "EPERM",
  "read-only": "EROFS",
  "cross-device": "EXDEV",
};

/** @type {{ folder: any, steps: string[] }[] | undefined} */
let mounts;

const stepsOf = (/** @type {string} */ path) => path.split("/").filter((step) => step !== "" && step !== ".");
const encodingOf = (/** @type {FileOptions=} */ options) => (typeof options === "string" ? options : options?.encoding);
const codeOf = (/** @type {any} */ error) => error.code;

/**
 * The granted folder that holds `path`, and the path within it. A `..` is left for the host to judge.
 * @param {string} path
 * @returns {[any, string]}
 */
function locate(path) {
  // During the build, this throws an error that says why there are no files.
  host();
  mounts ??= /** @type {[any, string][]} */ (getDirectories())
    .map(([folder, guest]) => ({ folder, steps: stepsOf(guest) }))
    .sort((a, b) => b.steps.length - a.steps.length);
  const steps = stepsOf(path);
  const mount = mounts.find((each) => each.steps.every((step, index) => step === steps[index]));
  if (!mount) throw { payload: "no-entry" };
  return [mount.folder, steps.slice(mount.steps.length).join("/") || "."];
}

/**
 * Runs `work` at `path`, and makes its failure look like Node's.
 * @template T
 * @param {string} syscall
 * @param {string} path
 * @param {(folder: any, within: string) => T} work
 */
function at(syscall, path, work) {
  try {
    return work(...locate(path));
  } catch (error) {
    const { payload } = /** @type {any} */ (error);
    if (payload === undefined) throw error;
    const [code, problem] = [CODES[payload] ?? "EIO", (payload.tag ?? payload).replaceAll("-", " ")];
    throw Object.assign(new Error(`${code}: ${problem}, ${syscall} '${path}'`), { code, syscall, path });
  }
}

/** @param {string} type */
function kind(type) {
  return {
    isFile: () => type === "regular-file",
    isDirectory: () => type === "directory",
    isSymbolicLink: () => type === "symbolic-link",
  };
}

/**
 * @param {string} path
 * @param {FileOptions} [options]
 */
export function readFileSync(path, options) {
  const bytes = at("open", path, (folder, within) =>
    using(folder.openAt(FOLLOW, within, {}, { read: true }), (file) => using(file.readViaStream(0n), readAll)),
  );
  const encoding = encodingOf(options);
  if (isUtf8(encoding)) return new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
  return encoding ? Buffer.from(bytes.buffer).toString(encoding) : Buffer.from(bytes.buffer);
}

/**
 * @param {string} path
 * @param {string | ArrayBufferView} data
 * @param {FileOptions} [options]
 */
export function writeFileSync(path, data, options) {
  const flag = (typeof options === "object" && options?.flag) || "w";
  const bytes = bytesOf(data, encodingOf(options) ?? "utf8");
  const opening = { create: !flag.includes("r"), truncate: flag.includes("w"), exclusive: flag.includes("x") };
  at("open", path, (folder, within) =>
    using(folder.openAt(FOLLOW, within, opening, { write: true }), (file) =>
      using(flag.includes("a") ? file.appendViaStream() : file.writeViaStream(0n), (stream) => writeAll(stream, bytes)),
    ),
  );
}

/** @type {typeof writeFileSync} */
export function appendFileSync(path, data, options) {
  writeFileSync(path, data, { flag: "a", ...(typeof options === "string" ? { encoding: options } : options) });
}

/**
 * @param {string} from
 * @param {string} to
 */
export function copyFileSync(from, to) {
  writeFileSync(to, readFileSync(from));
}

/**
 * @param {string} path
 * @param {{ withFileTypes?: boolean, recursive?: boolean }} [options]
 * @returns {any[]}
 */
export function readdirSync(path, { withFileTypes, recursive } = {}) {
  /** @type {{ name: string, type: string }[]} */
  const entries = [];
  at("scandir", path, (folder, within) =>
    using(folder.openAt(FOLLOW, within, { directory: true }, { read: true }), (directory) =>
      using(directory.readDirectory(), (listing) => {
        for (let entry; (entry = listing.readDirectoryEntry());) entries.push(entry);
      }),
    ),
  );
  entries.sort((a, b) => (a.name < b.name ? -1 : 1));
  return entries.flatMap(({ name, type }) => {
    const below = recursive && type === "directory" ? readdirSync(`${path}/${name}`, { withFileTypes, recursive }) : [];
    if (withFileTypes) return [{ name, parentPath: path, ...kind(type) }, ...below];
    return [name, ...below.map((each) => `${name}/${each}`)];
  });
}

/** @param {object} following */
function stater(following) {
  return (/** @type {string} */ path, { throwIfNoEntry = true } = {}) => {
    try {
      const stat = at("stat", path, (folder, within) => folder.statAt(following, within));
      const { seconds = 0, nanoseconds = 0 } = stat.dataModificationTimestamp ?? {};
      const mtimeMs = Number(seconds) * 1000 + nanoseconds / 1e6;
      return { size: Number(stat.size), mtimeMs, mtime: new Date(mtimeMs), ...kind(stat.type) };
    } catch (error) {
      if (throwIfNoEntry || codeOf(error) !== "ENOENT") throw error;
      return undefined;
    }
  };
}

export const statSync = stater(FOLLOW);
export const lstatSync = stater({});

/** @param {string} path */
export function existsSync(path) {
  try {
    return Boolean(statSync(path));
  } catch {
    return false;
  }
}

/**
 * @param {string} path
 * @param {{ recursive?: boolean }} [options]
 */
export function mkdirSync(path, { recursive } = {}) {
  if (recursive && existsSync(path) && statSync(path)?.isDirectory()) return;
  const create = () => at("mkdir", path, (folder, within) => folder.createDirectoryAt(within));
  try {
    create();
  } catch (error) {
    const parent = stepsOf(path).slice(0, -1);
    if (!recursive || codeOf(error) !== "ENOENT" || parent.length === 0) throw error;
    mkdirSync(`/${parent.join("/")}`, { recursive });
    create();
  }
}

/** @param {string} path */
export function unlinkSync(path) {
  at("unlink", path, (folder, within) => folder.unlinkFileAt(within));
}

/** @param {string} path */
export function rmdirSync(path) {
  at("rmdir", path, (folder, within) => folder.removeDirectoryAt(within));
}

/**
 * @param {string} path
 * @param {{ recursive?: boolean, force?: boolean }} [options]
 */
export function rmSync(path, { recursive, force } = {}) {
  const stat = lstatSync(path, { throwIfNoEntry: !force });
  if (stat?.isDirectory() && recursive) {
    for (const name of readdirSync(path)) rmSync(`${path}/${name}`, { recursive });
    rmdirSync(path);
  } else if (stat) {
    unlinkSync(path);
  }
}

/**
 * @param {string} from
 * @param {string} to
 */
export function renameSync(from, to) {
  at("rename", from, (folder, within) => folder.renameAt(within, ...locate(to)));
}

/**
 * The engine's own codec is far faster than Buffer's, which is written in JavaScript.
 * @param {BufferEncoding | null | undefined} encoding
 */
function isUtf8(encoding) {
  return encoding === "utf8" || encoding === "utf-8";
}

/**
 * @param {string | ArrayBufferView} data
 * @param {BufferEncoding} encoding
 */
function bytesOf(data, encoding) {
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (typeof data !== "string") throw new TypeError("the data for a file must be a string or bytes");
  return isUtf8(encoding) ? new TextEncoder().encode(data) : Buffer.from(data, encoding);
}

export * as promises from "./fs-promises.js";
export * as default from "./fs.js";
