// `node:os`. The machine that it describes is the sandbox.

import * as constants from "unenv/node/internal/os/constants";

import { env } from "./environment.js";

const homedir = () => env.HOME ?? "/";

export default {
  EOL: "\n",
  constants,
  devNull: "/dev/null",
  arch: () => "wasm32",
  availableParallelism: () => 1,
  // Node's is empty too, where the system does not say.
  cpus: () => [],
  endianness: () => "LE",
  homedir,
  hostname: () => "localhost",
  machine: () => "wasm32",
  networkInterfaces: () => ({}),
  platform: () => "linux",
  release: () => "0.2.12",
  tmpdir: () => (env.TMPDIR || "/tmp").replace(/(?<=.)\/$/, ""),
  type: () => "Linux",
  userInfo: () => ({ uid: -1, gid: -1, username: env.USER ?? "toolyard", homedir: homedir(), shell: null }),
  version: () => "WASI 0.2.12",
};
