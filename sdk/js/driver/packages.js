// Fetches packages into the project.

import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { BuildError, say } from "./report.js";

/**
 * Installs what the package.json in `folder` asks for, unless that and its lock file are as they were last time.
 * @param {string} what
 * @param {string} folder
 * @param {string[]} flags
 */
export function install(what, folder, ...flags) {
  const stamp = join(folder, "node_modules/.toolyard-installed");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === fingerprint(folder)) return;
  say(`Fetching ${what}`);
  // On Windows npm is a batch file, which only a shell runs.
  const shell = process.platform === "win32";
  const command = ["install", "--no-audit", "--no-fund", "--loglevel=error", ...flags];
  const { error, status } = spawnSync("npm", command, { cwd: folder, stdio: ["ignore", 2, 2], shell });
  if (error) throw new BuildError(`npm could not be run (${error.message}); install it, or put it on the PATH`);
  if (status !== 0) throw new BuildError(`npm could not fetch ${what}; its messages are above`);
  mkdirSync(join(folder, "node_modules"), { recursive: true });
  writeFileSync(stamp, fingerprint(folder));
}

/** @param {string} folder */
function fingerprint(folder) {
  const hash = createHash("sha256").update(`${process.platform} ${process.arch}`);
  for (const file of ["package.json", "package-lock.json"].map((name) => join(folder, name)).filter(existsSync)) {
    hash.update(readFileSync(file));
  }
  return hash.digest("hex");
}
