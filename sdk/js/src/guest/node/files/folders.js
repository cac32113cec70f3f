// Work on whole folders.

import { using } from "../../streams.js";
import { fileError, problemOf, reported } from "./errors.js";
import { findAt, FOLLOW, isAboveMounts, locate, NO_FOLLOW, statAt } from "./paths.js";

/**
 * The entries of a folder, in Node's order.
 * @param {string} path
 */
export function list(path) {
  /** @type {{ name: string, type: string }[]} */
  const entries = [];
  const read = () => {
    const [folder, within] = locate(path);
    using(folder.openAt(FOLLOW, within, { directory: true }, { read: true }), (opened) =>
      using(opened.readDirectory(), (listing) => {
        for (let entry; (entry = listing.readDirectoryEntry());) entries.push(entry);
      }),
    );
  };
  reported(read, "scandir", path);
  return entries.sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** @param {string} path */
export function makeFolder(path) {
  if (isAboveMounts(path)) throw fileError("exist", "mkdir", path);
  const [folder, within] = locate(path);
  folder.createDirectoryAt(within);
}

/**
 * Makes a folder and those above it. It looks first, since a call that only reads may not even try to make one.
 * @param {string} path
 * @returns {string | undefined} The first that it made.
 */
export function makeFolders(path) {
  const found = findAt(path, FOLLOW);
  if (found?.type === "directory") return undefined;
  try {
    makeFolder(path);
    return path;
  } catch (error) {
    const parent = path.replace(/\/+[^/]*\/*$/, "");
    if (problemOf(error) !== "no-entry" || parent === "" || parent === path) throw error;
    const first = makeFolders(parent);
    makeFolder(path);
    return first ?? path;
  }
}

/** @param {string} path */
export function removeFile(path) {
  const [folder, within] = reported(() => locate(path), "unlink", path);
  reported(() => folder.unlinkFileAt(within), "unlink", path);
}

/** @param {string} path */
export function removeFolder(path) {
  const [folder, within] = reported(() => locate(path), "rmdir", path);
  reported(() => folder.removeDirectoryAt(within), "rmdir", path);
}

/** @param {string} path */
function removeTree(path) {
  for (const { name, type } of list(path)) {
    if (type === "directory") removeTree(`${path}/${name}`);
    else removeFile(`${path}/${name}`);
  }
  removeFolder(path);
}

/**
 * @param {string} path
 * @param {{ force: boolean, recursive: boolean }} options
 */
export function remove(path, { force, recursive }) {
  let stat;
  try {
    stat = reported(() => statAt(path, NO_FOLLOW), "lstat", path);
  } catch (error) {
    if (force && /** @type {any} */ (error).code === "ENOENT") return;
    throw error;
  }
  if (stat.type !== "directory") return removeFile(path);
  if (recursive) return removeTree(path);
  const error = new Error(`Path is a directory: rm returned EISDIR (is a directory) ${path}`);
  throw Object.assign(error, { code: "ERR_FS_EISDIR", syscall: "rm", path });
}
