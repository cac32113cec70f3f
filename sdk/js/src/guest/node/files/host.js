// The system calls beneath jco's `node:fs`, made with WASI. jco passes paths and modes as tagged values.

import { Buffer } from "node:buffer";
import { constants } from "jco-std/fs/constants.js";

import { using } from "../../streams.js";
import { failing, unsupported } from "../lacking.js";
import { writeOutput } from "../output.js";
import paths, { fromFileUrl } from "../path.js";
import { fail, fileError, reported } from "./errors.js";
import { list, makeFolder, makeFolders, remove, removeFile, removeFolder } from "./folders.js";
import { OpenFile } from "./open-file.js";
import { findAt, FOLLOW, isAboveMounts, isWritable, locate, NO_FOLLOW, realPath, statAt } from "./paths.js";
import { fileType, toStats, toTimestamp } from "./stats.js";

/** @typedef {{ tag: string, val: any }} Tagged */
/** @typedef {{ bigint: boolean, throwIfNoEntry: boolean }} StatOptions */

const COPY_BYTES = 1 << 20;

/** @type {Map<number, OpenFile>} */
const descriptors = new Map();
let lastDescriptor = 2;

/**
 * @param {Tagged} path
 * @returns {string}
 */
function text({ tag, val }) {
  if (tag === "path") return text(val);
  if (tag === "file-url") return fromFileUrl(val);
  const path = tag === "bytes" ? Buffer.from(val).toString() : val;
  if (!path.includes("\0")) return path;
  const error = new TypeError("The argument 'path' must be a string, Uint8Array, or URL without null bytes");
  throw Object.assign(error, { code: "ERR_INVALID_ARG_VALUE" });
}

/**
 * Runs `work` on the preopened folder that holds `path`.
 * @template T
 * @param {string} syscall
 * @param {Tagged} path
 * @param {(folder: any, within: string) => T} work
 */
function at(syscall, path, work) {
  const name = text(path);
  return reported(() => work(...locate(name)), syscall, name);
}

/**
 * As `at`, for a call with two paths.
 * @param {string} syscall
 * @param {Tagged} from
 * @param {Tagged} to
 * @param {(folder: any, within: string, target: [folder: any, within: string]) => void} work
 */
function between(syscall, from, to, work) {
  const [source, target] = [text(from), text(to)];
  reported(() => work(...locate(source), locate(target)), syscall, source, target);
}

/**
 * @template T
 * @param {string} syscall
 * @param {number} fd
 * @param {(file: OpenFile) => T} work
 */
function on(syscall, fd, work) {
  if (fd === 0 && syscall === "read") throw unsupported("reading stdin through node:fs");
  return reported(() => work(descriptors.get(fd) ?? fail("bad-descriptor")), syscall);
}

/**
 * Runs `work` on a file that is open, or that is opened for it.
 * @template T
 * @param {string} syscall
 * @param {Tagged} file
 * @param {string} flags
 * @param {(file: OpenFile) => T} work
 */
function within(syscall, file, flags, work) {
  if (file.tag === "descriptor") return on(syscall, file.val, work);
  const path = text(file);
  const opened = reported(() => new OpenFile(path, flags), "open", path);
  return reported(() => using(opened, work), syscall);
}

const offset = (/** @type {bigint | undefined} */ position) => (position === undefined ? undefined : Number(position));
const isOutput = (/** @type {number} */ fd) => fd === 1 || fd === 2;

/** @type {(path: Tagged, flags: Tagged) => number} */
export function open(path, flags) {
  const name = text(path);
  const file = reported(() => new OpenFile(name, flags.val), "open", name);
  descriptors.set(++lastDescriptor, file);
  return lastDescriptor;
}

/** @param {number} fd */
export function close(fd) {
  on("close", fd, (file) => file[Symbol.dispose]());
  descriptors.delete(fd);
}

/** @type {(fd: number, length: number, position?: bigint) => { data: Uint8Array, bytesRead: number }} */
export function read(fd, length, position) {
  const data = on("read", fd, (file) => file.read(length, offset(position)));
  return { data, bytesRead: data.length };
}

/** @type {(fd: number, lengths: number[], position?: bigint) => object} */
export function readv(fd, lengths, position) {
  const total = lengths.reduce((sum, length) => sum + length, 0);
  const { data, bytesRead } = read(fd, total, position);
  let start = 0;
  return { bytesRead, buffers: lengths.map((length) => data.subarray(start, (start += length))) };
}

/** @type {(fd: number, bytes: Uint8Array, position?: bigint) => number} */
export function write(fd, bytes, position) {
  if (isOutput(fd)) writeOutput(fd, Buffer.from(bytes));
  else on("write", fd, (file) => file.write(bytes, offset(position)));
  return bytes.length;
}

/** @type {(fd: number, buffers: Uint8Array[], position?: bigint) => number} */
export const writev = (fd, buffers, position) => write(fd, Buffer.concat(buffers), position);

/** @type {(file: Tagged, options: { flag?: string }) => Uint8Array} */
export function readFile(file, { flag = "r" }) {
  return within("read", file, flag, (opened) => opened.read(Infinity));
}

/** @type {(file: Tagged, bytes: Uint8Array, options: { flag?: string, flush?: boolean }) => void} */
export function writeFile(file, bytes, { flag = "w", flush }) {
  if (isOutput(file.val)) return void write(file.val, bytes);
  within("write", file, flag, (opened) => {
    opened.write(bytes);
    if (flush) opened.handle.sync();
  });
}

/** @type {typeof writeFile} */
export const appendFile = (file, bytes, { flag = "a", flush }) => writeFile(file, bytes, { flag, flush });

/**
 * @param {string} syscall
 * @param {object} following
 */
function stater(syscall, following) {
  return (/** @type {Tagged} */ path, /** @type {StatOptions} */ { bigint, throwIfNoEntry }) => {
    const name = text(path);
    try {
      const stat = reported(() => statAt(name, following), syscall, name);
      const inquire = (/** @type {any} */ folder, /** @type {string} */ within) => ({
        identity: folder.metadataHashAt(following, within),
        writable: isWritable(folder),
      });
      return toStats(stat, stat.isStandIn ? {} : at(syscall, path, inquire), bigint);
    } catch (error) {
      if (throwIfNoEntry || !["ENOENT", "ENOTDIR"].includes(/** @type {any} */ (error).code)) throw error;
      return undefined;
    }
  };
}

export const stat = stater("stat", FOLLOW);
export const lstat = stater("lstat", NO_FOLLOW);

/** @type {(fd: number, options: StatOptions) => object} */
export const fstat = (fd, { bigint }) =>
  on("fstat", fd, ({ handle, folder }) =>
    toStats(handle.stat(), { identity: handle.metadataHash(), writable: isWritable(folder) }, bigint),
  );

/** @param {Tagged} path */
export const exists = (path) => findAt(text(path), FOLLOW) !== undefined;

/** @type {(path: Tagged, mode: number) => void} */
export function access(path, mode) {
  const name = text(path);
  const check = () => {
    const { type } = statAt(name, FOLLOW);
    if (mode & constants.X_OK && type !== "directory") fail("access");
    if (mode & constants.W_OK && (isAboveMounts(name) || !isWritable(locate(name)[0]))) fail("access");
  };
  reported(check, "access", name);
}

/** @type {(path: Tagged, options: { recursive: boolean, withFileTypes: boolean }) => Tagged[]} */
export function readdir(path, { recursive, withFileTypes }) {
  const top = text(path);
  const found = [];
  const folders = [""];
  for (const below of folders) {
    const parentPath = below ? paths.join(top, below) : top;
    for (const { name, type } of list(parentPath)) {
      const relative = below ? `${below}/${name}` : name;
      if (withFileTypes) found.push({ tag: "dirent", val: { name, parentPath, fileType: fileType(type) } });
      else found.push({ tag: "name", val: relative });
      if (recursive && type === "directory") folders.push(relative);
    }
  }
  return found;
}

/** @type {(path: Tagged, options: { recursive: boolean }) => string | void} */
export function mkdir(path, { recursive }) {
  const name = text(path);
  return reported(
    () => (recursive ? makeFolders(name[0] === "/" ? name : `./${name}`) : makeFolder(name)),
    "mkdir",
    name,
  );
}

/** @param {string} prefix */
export function mkdtemp(prefix) {
  const path = prefix + crypto.randomUUID().slice(0, 6);
  reported(() => makeFolder(path), "mkdtemp", `${prefix}XXXXXX`);
  return path;
}

/** @type {(from: Tagged, to: Tagged) => void} */
export const rename = (from, to) =>
  between("rename", from, to, (folder, name, target) => folder.renameAt(name, ...target));

/** @type {typeof rename} */
export const link = (from, to) =>
  between("link", from, to, (folder, name, target) => folder.linkAt(NO_FOLLOW, name, ...target));

/** @type {(target: Tagged, path: Tagged) => void} */
export function symlink(target, path) {
  const make = () => {
    const [folder, name] = locate(text(path));
    folder.symlinkAt(text(target), name);
  };
  reported(make, "symlink", text(target), text(path));
}

/** @type {(from: Tagged, to: Tagged, mode: number) => void} */
export function copyFile(from, to, mode) {
  const copy = (/** @type {OpenFile} */ source) => {
    let bytes = source.read(COPY_BYTES);
    // The target is cut to length only afterwards, since it may be the source.
    const flags = constants.O_WRONLY | constants.O_CREAT | (mode & constants.COPYFILE_EXCL ? constants.O_EXCL : 0);
    using(new OpenFile(text(to), flags), (target) => {
      for (; bytes.length > 0; bytes = source.read(COPY_BYTES)) target.write(bytes);
      target.handle.setSize(target.position);
    });
  };
  reported(() => using(new OpenFile(text(from), "r"), copy), "copyfile", text(from), text(to));
}

/** @type {(from: Tagged, to: Tagged, options: Record<string, boolean>) => void} */
export function cp(from, to, options) {
  const [source, target] = [text(from), text(to)];
  const found = reported(() => statAt(source, options.dereference ? FOLLOW : NO_FOLLOW), "lstat", source);
  const tagged = (/** @type {string} */ val) => ({ tag: "text", val });
  if (found.type === "directory") {
    if (!options.recursive) throw Object.assign(fileError("is-directory", "cp", source), { code: "ERR_FS_EISDIR" });
    if (`${paths.resolve(target)}/`.startsWith(`${paths.resolve(source)}/`)) {
      throw Object.assign(fileError("invalid", "cp", source, target), { code: "ERR_FS_CP_EINVAL" });
    }
    mkdir(to, { recursive: true });
    for (const { name } of list(source)) cp(tagged(`${source}/${name}`), tagged(`${target}/${name}`), options);
    return;
  }
  if (findAt(target, NO_FOLLOW)) {
    if (!options.force && options.errorOnExist) {
      throw Object.assign(fileError("exist", "cp", target), { code: "ERR_FS_CP_EEXIST" });
    }
    if (!options.force) return;
  }
  mkdir(tagged(paths.dirname(target)), { recursive: true });
  if (found.type === "symbolic-link") {
    if (!options.verbatimSymlinks) throw unsupported("copying a link without `verbatimSymlinks`");
    return symlink(tagged(readlink(from)), to);
  }
  copyFile(from, to, 0);
  if (!options.preserveTimestamps) return;
  const times = [found.dataAccessTimestamp, found.dataModificationTimestamp].map((val) => ({ tag: "timestamp", val }));
  at("utime", to, (folder, name) => folder.setTimesAt(FOLLOW, name, ...times));
}

/** @type {(path: Tagged) => string} */
export const readlink = (path) =>
  at("readlink", path, (folder, name) => (isAboveMounts(text(path)) ? fail("invalid") : folder.readlinkAt(name)));

/** @type {(path: Tagged, length: number) => void} */
export const truncate = (path, length) => within("ftruncate", path, "r+", ({ handle }) => handle.setSize(length));

/** @type {(fd: number, length: number) => void} */
export const ftruncate = (fd, length) => on("ftruncate", fd, ({ handle }) => handle.setSize(length));

/** @type {(syscall: string, following: object) => (path: Tagged, accessed: number, modified: number) => void} */
const timeSetter = (syscall, following) => (path, accessed, modified) =>
  at(syscall, path, (folder, name) => folder.setTimesAt(following, name, toTimestamp(accessed), toTimestamp(modified)));

export const utimes = timeSetter("utime", FOLLOW);
export const lutimes = timeSetter("lutime", NO_FOLLOW);

/** @type {(fd: number, accessed: number, modified: number) => void} */
export const futimes = (fd, accessed, modified) =>
  on("futime", fd, ({ handle }) => handle.setTimes(toTimestamp(accessed), toTimestamp(modified)));

/** @type {(path: Tagged, options: { force: boolean, recursive: boolean }) => void} */
export const rm = (path, options) => remove(text(path), options);

export const realpath = (/** @type {Tagged} */ path) => realPath(text(path));
export const rmdir = (/** @type {Tagged} */ path) => removeFolder(text(path));
export const unlink = (/** @type {Tagged} */ path) => removeFile(text(path));
export const fsync = (/** @type {number} */ fd) => isOutput(fd) || on("fsync", fd, ({ handle }) => handle.sync());
export const fdatasync = (/** @type {number} */ fd) => on("fdatasync", fd, ({ handle }) => handle.syncData());

export const fchmod = failing("fchmod of node:fs");
export const fchown = failing("fchown of node:fs");
export const lchown = failing("lchown of node:fs");
