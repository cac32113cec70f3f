import assert from "node:assert/strict";
import { test } from "node:test";

import { allowedPackages, checkPluginNeeds } from "../driver/needs.js";

const NEEDS = ["luxon needs Intl", "superagent needs connect of node:net", "@a/run needs node:child_process"];

test("a refusal names the package, and the setting that builds it anyway", () => {
  assert.throws(() => checkPluginNeeds(NEEDS, []), /superagent needs connect .*"allowUnsupported": \["superagent"\]/);
});

test("allowing one package allows no other", () => {
  assert.throws(() => checkPluginNeeds(NEEDS, ["superagent"]), /@a\/run needs .*\["superagent","@a\/run"\]/);
  assert.doesNotThrow(() => checkPluginNeeds(NEEDS, ["superagent", "@a/run"]));
});

test("the setting is a list of names", () => {
  assert.deepEqual(allowedPackages({}), []);
  assert.deepEqual(allowedPackages({ toolyard: { allowUnsupported: ["a"] } }), ["a"]);
  for (const allowUnsupported of [true, "a", [1]]) {
    assert.throws(() => allowedPackages({ toolyard: { allowUnsupported } }), /must be a list/);
  }
});
