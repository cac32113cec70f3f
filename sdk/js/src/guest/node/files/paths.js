// From paths to WASI's preopened folders. Each call of the host is slow, so these make as few as they can.

import { getDirectories } from "wasi:filesystem/preopens@0.2.12";

import { needInstance } from "../../phase.js";
import { cwd } from "../environment.js";
import { isPlain } from "../path.js";
import { fail, problemOf, reported } from "./errors.js";

export const FOLLOW = { symlinkFollow: true };
export const NO_FOLLOW = {};
const MAX_LINKS = 40;
/** What is known of a folder that is only on the way to a preopened one. */
const FOLDER_ABOVE = { type: "directory", linkCount: 1n, size: 0n, isStandIn: true };

/** @type {{ folder: any, prefix: string }[] | undefined} Deepest first. Each prefix ends in a slash. */
let mounts;

function allMounts() {
  if (mounts) return mounts;
  needInstance("the use of files");
  mounts = Array.from(/** @type {[any, string][]} */ (getDirectories()), ([folder, path]) => ({
    folder,
    prefix: `/${path}/`.replace(/\/(\.?\/)+/g, "/"),
  }));
  return mounts.sort((a, b) => b.prefix.length - a.prefix.length);
}

/**
 * Whether `path` is a preopened folder, or is above one.
 * @param {string} path A plain path.
 */
function leadsToMount(path) {
  const prefix = path === "/" ? path : `${path}/`;
  return allMounts().some((mount) => mount.prefix.startsWith(prefix));
}

/**
 * `path` from the root, with no empty steps, `.` or `..`.
 * @param {string} path
 * @param {number} [links] How many have been followed on the way here.
 */
function plainPath(path, links = 0) {
  if (path === "") fail("no-entry");
  const whole = path[0] === "/" ? path : `${cwd()}/${path}`;
  if (isPlain(whole)) return whole;
  let plain = "";
  for (const step of whole.split("/")) {
    // Where `..` leads depends on the links before it.
    if (step === "..") plain = parentOf(resolveLinks(plain || "/", links));
    else if (step !== "" && step !== ".") plain += `/${step}`;
  }
  return plain || "/";
}

/** @param {string} path Gives "" for a child of the root. */
const parentOf = (path) => path.slice(0, path.lastIndexOf("/"));

/**
 * @param {string} plain
 * @returns {[any, string]}
 */
function locatePlain(plain) {
  const sought = `${plain}/`;
  const mount = allMounts().find(({ prefix }) => sought.startsWith(prefix)) ?? fail("no-entry");
  return [mount.folder, plain.slice(mount.prefix.length) || "."];
}

/**
 * The preopened folder that holds `path`, and the path within it.
 * @param {string} path
 * @returns {[any, string]}
 */
export function locate(path) {
  const [folder, within] = locatePlain(plainPath(path));
  return [folder, path.endsWith("/") && within !== "." ? `${within}/` : within];
}

/**
 * Whether `path` is above a preopened folder, and in none but the root, which is only a stand-in.
 * @param {string} path
 */
export function isAboveMounts(path) {
  const plain = plainPath(path);
  const sought = `${plain}/`;
  return leadsToMount(plain) && !allMounts().some(({ prefix }) => prefix !== "/" && sought.startsWith(prefix));
}

/** @type {Map<unknown, boolean>} */
const writable = new Map();

/**
 * Whether the grant of a preopened folder allows writing. The call in progress may still be one that only reads.
 * @param {any} folder
 */
export function isWritable(folder) {
  if (!writable.has(folder)) writable.set(folder, folder.getFlags().mutateDirectory);
  return writable.get(folder) === true;
}

/**
 * @param {string} path
 * @param {object} following
 * @returns {any} WASI's record.
 */
export function statAt(path, following) {
  if (isAboveMounts(path)) return FOLDER_ABOVE;
  const [folder, within] = locate(path);
  try {
    return folder.statAt(following, within);
  } catch (error) {
    if (problemOf(error) === "no-entry" && leadsToMount(plainPath(path))) return FOLDER_ABOVE;
    throw error;
  }
}

/**
 * @param {string} plain
 * @param {number} [links] How many have been followed.
 * @returns {string}
 */
function resolveLinks(plain, links = 0) {
  if (plain === "/") return plain;
  let end = plain.length;
  while (end > 0 && !leadsToMount(plain.slice(0, end))) end = plain.lastIndexOf("/", end - 1);
  while (end < plain.length) {
    end = `${plain}/`.indexOf("/", end + 1);
    const reached = plain.slice(0, end);
    const [folder, within] = locatePlain(reached);
    if (folder.statAt(NO_FOLLOW, within).type !== "symbolic-link") continue;
    if (links >= MAX_LINKS) fail("loop");
    const target = folder.readlinkAt(within);
    const next = `${target[0] === "/" ? "" : parentOf(reached)}/${target}${plain.slice(end)}`;
    return resolveLinks(plainPath(next, links + 1), links + 1);
  }
  return plain;
}

/** @param {string} path */
export const realPath = (path) => reported(() => resolveLinks(plainPath(path)), "realpath", path);

/**
 * @param {string} path
 * @param {string} syscall
 */
export const isFolder = (path, syscall) => reported(() => statAt(path, FOLLOW), syscall, path).type === "directory";

/**
 * WASI's record of what is at `path`, if anything can be seen there.
 * @param {string} path
 * @param {object} following
 */
export function findAt(path, following) {
  try {
    return statAt(path, following);
  } catch (error) {
    if (problemOf(error) === undefined) throw error;
    return undefined;
  }
}

/** @param {string} path */
export const existsAsFile = (path) => findAt(path, FOLLOW)?.type === "regular-file";
