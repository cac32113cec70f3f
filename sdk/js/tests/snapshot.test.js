import assert from "node:assert/strict";
import { test } from "node:test";

import { planSnapshot } from "../driver/snapshot.js";

/**
 * The plan for a main module that imports each of `modules` in turn. A module is its package, and then what it does.
 * @param {[string, ...(string | number)[]][]} modules A number is an earlier module that it imports.
 */
function plan(...modules) {
  const main = modules.length;
  const loaders = [...modules.map(([owner]) => ({ owner })), { owner: "main", mustWait: true }];
  const events = modules.flatMap(([, ...deeds], index) => [
    ["import", main, index],
    ["enter", index],
    ...deeds.map((deed) => (typeof deed === "number" ? ["import", index, deed] : [deed, index])),
    ["leave", index],
  ]);
  return planSnapshot([["enter", main], ...events, ["leave", main]], loaders, "main");
}

test("a module that looks at the instance or fails waits, and so does what imports it", () => {
  assert.deepEqual(plan(["a"], ["b", "look"], ["c", 1], ["d", 0], ["e", "fail"]), [0, 3]);
});

test("the later modules of a package wait with one that does", () => {
  assert.deepEqual(plan(["a"], ["a", "look"], ["a"], ["b"]), [0, 3]);
});

test("everything waits behind a polyfill that does", () => {
  assert.deepEqual(plan(["a", "patch"], ["b"], ["c", "look", "patch"], ["d"]), [0, 1]);
});
