// `node:util`. It is jco's, with `types.isProxy`.

import util from "jco-std/util/index.js";

import { isProxy } from "../proxies.js";

export const types = { ...util.types, isProxy };

export default { ...util, types };
