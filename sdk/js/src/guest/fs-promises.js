// What the build puts in the place of `node:fs/promises`.

import * as fs from "./fs.js";

/**
 * By name, since this module is evaluated before the one that it wraps.
 * @param {keyof typeof fs & `${string}Sync`} name
 */
function promised(name) {
  return async (/** @type {unknown[]} */ ...args) => Reflect.apply(fs[name], undefined, args);
}

export const appendFile = promised("appendFileSync");
export const copyFile = promised("copyFileSync");
export const lstat = promised("lstatSync");
export const mkdir = promised("mkdirSync");
export const readdir = promised("readdirSync");
export const readFile = promised("readFileSync");
export const rename = promised("renameSync");
export const rm = promised("rmSync");
export const rmdir = promised("rmdirSync");
export const stat = promised("statSync");
export const unlink = promised("unlinkSync");
export const writeFile = promised("writeFileSync");

export * as default from "./fs-promises.js";
