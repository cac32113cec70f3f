// The tools that a build runs, and the libraries that it takes Node's modules from.

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, realpathSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

import { install } from "./packages.js";
import { STAGE, TOOLS, usePlaces } from "./places.js";
import { BuildError } from "./report.js";

// The build reaches into these, so each is pinned, even where jco would bring it.
const PACKAGES = {
  "@bytecodealliance/componentize-js": "0.23.0",
  "@bytecodealliance/jco": "1.42.0",
  "@bytecodealliance/jco-std": "0.11.0",
  "@bytecodealliance/preview2-shim": "0.31.1",
  pako: "2.1.0",
  rolldown: "1.6.0",
};

export function installTools() {
  const [major, minor] = process.versions.node.split(".").map(Number);
  // These are the releases that jco's bundler runs on.
  if (!(major > 22 || (major === 22 && minor >= 12) || (major === 20 && minor >= 19))) {
    throw new BuildError(`building a plugin needs Node 20.19, 22.12 or later, and this is ${process.version}`);
  }
  mkdirSync(TOOLS, { recursive: true });
  // The bundler knows files by their real paths.
  usePlaces(realpathSync(TOOLS), STAGE);
  const [file, wanted] = [join(TOOLS, "package.json"), JSON.stringify({ private: true, dependencies: PACKAGES })];
  if (!existsSync(file) || readFileSync(file, "utf8") !== wanted) {
    // When npm updates a tree, it can drop the optional packages that hold the tools' native code.
    for (const name of ["node_modules", "package-lock.json"])
      rmSync(join(TOOLS, name), { recursive: true, force: true });
    writeFileSync(file, wanted);
  }
  install("the build tools", TOOLS, "--ignore-scripts", "--include=optional");
}

/** @param {string} path From the tools' node_modules. */
export const toolFile = (path) => join(TOOLS, "node_modules", path);

/**
 * @param {string} path
 * @returns {Promise<any>}
 */
export const importTool = (path) => import(pathToFileURL(toolFile(path)).href);

/**
 * Where to keep a result that is slow to work out, and that depends only on `inputs`, the tools and Node.
 * @param {string} kind
 * @param {Uint8Array[]} inputs
 */
export function keptFile(kind, inputs) {
  const hash = createHash("sha256").update(JSON.stringify([process.versions, PACKAGES]));
  for (const input of inputs) hash.update(input);
  return join(TOOLS, `${kind}-${hash.digest("hex").slice(0, 16)}`);
}

/**
 * Another build may share the tools, and must not read half a file.
 * @param {string} file
 * @param {string | Uint8Array} content
 */
export function keep(file, content) {
  writeFileSync(`${file}.${process.pid}`, content);
  renameSync(`${file}.${process.pid}`, file);
}
