import assert from "node:assert/strict";
import { test } from "node:test";

import { startHost } from "@toolyard/sdk/testing";

import plugin from "./main.ts";

test("greets by name", async () => {
  const host = await startHost(plugin);
  const result = await host.call("greet", { name: "Ada" });
  assert.equal(result.content[0].text, "Hello, Ada!");
});
