// A raw shape must behave just as `z.object` of it does.

import assert from "node:assert/strict";
import { test } from "node:test";

import * as z from "zod";

import { Plugin } from "../src/index.js";
import { jsonSchema, passed, validate } from "../src/schemas.js";
import { startHost } from "../src/testing.js";

const Tree = z.object({
  get children() {
    return z.array(Tree);
  },
});
const Shared = z.object({ id: z.string() }).meta({ id: "Shared" });

/** A shape, and values to try on it. */
const SHAPES = {
  "no members": [{}, [{}, { extra: 1 }]],
  "members named as keywords": [{ type: z.string(), properties: z.int() }, [{ type: "a", properties: 1 }, { type: 1 }]],
  "optional members": [
    { a: z.string().optional(), b: z.int().default(2), c: z.string().nullish(), d: z.string().exactOptional() },
    [{}, { a: "a", b: 1, c: null, d: "d" }, { a: 1, d: 1 }],
  ],
  "references and recursion": [
    { tree: Tree, first: Shared, second: Shared.describe("Another") },
    [{ tree: { children: [{ children: [1] }] }, first: { id: "a" }, second: { id: "b" } }],
  ],
  "patterns and steps": [
    { word: z.string().regex(/^a$/i), trimmed: z.string().trim(), later: z.int().refine(async (n) => n > 0) },
    [1, 0].map((later) => ({ word: "A", trimmed: " b ", later })),
  ],
};

async function outcome(schema, value) {
  try {
    return passed(await validate(schema, value), (problem) => problem);
  } catch (problem) {
    return problem;
  }
}

for (const [name, [shape, values]] of Object.entries(SHAPES)) {
  test(`a shape with ${name} is listed and checked as its object is`, async () => {
    const whole = z.object(shape);
    for (const side of ["input", "output"]) assert.deepEqual(jsonSchema(shape, side), jsonSchema(whole, side));
    for (const value of values) assert.deepEqual(await outcome(shape, value), await outcome(whole, value));
  });
}

test("a shape serves for arguments, results, the config and forms", async () => {
  const plugin = new Plugin();
  const schemas = { inputSchema: { times: z.int().default(2) }, outputSchema: { text: z.string() } };
  plugin.registerTool("it", schemas, async ({ times }, context) => {
    const { name } = await context.elicit("Who?", { name: z.string().trim() });
    return { text: context.config({ mark: z.string().default("!") }).mark + name.repeat(times), dropped: true };
  });
  const host = await startHost(plugin, { answers: { "Who?": { action: "accept", content: { name: " a" } } } });
  assert.deepEqual((await host.call("it")).structuredContent, { text: "!aa" });
  await assert.rejects(host.call("it", { times: "x" }), { code: "INVALID_ARGUMENTS", message: /^`times`: / });
});

test("a shape with a member that is no schema is refused", () => {
  assert.throws(() => jsonSchema({ a: z.string(), b: "string" }, "input"), /a schema must be like/);
});
