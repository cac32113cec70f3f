import assert from "node:assert/strict";
import { test } from "node:test";

import { isCalledByProject } from "../src/stacks.js";

test("only the direct caller decides whether a call is the project's", () => {
  /** @type {[string, boolean][]} */
  const cases = [
    ["@bundle.js:20:1\n", true],
    ["makeId@bundle.js:29:7\n@bundle.js:40:1\n", true],
    ["inPackage@bundle.js:19:7\n@bundle.js:20:1\n", false],
    ["@bundle.js line 20 > Function:3:1\n", false],
    ["", false],
  ];
  for (const [callers, expected] of cases) {
    assert.equal(isCalledByProject(`Math.random@bundle.js:5:3\n${callers}`, [[20, 29]]), expected, callers);
  }
});
