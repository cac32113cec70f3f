import assert from "node:assert/strict";
import { test } from "node:test";

import * as z from "zod";

import { calls, context, Plugin, sql } from "../src/index.js";
import { offeringsOf } from "../src/plugin.js";
import { matcher } from "../src/templates.js";
import { startHost } from "../src/testing.js";

function hostWith(config, handler, options) {
  const plugin = new Plugin();
  plugin.registerTool("it", config, handler);
  return startHost(plugin, options);
}

const TEXT = { type: "string" };
const Shared = z.object({ id: z.string() }).meta({ id: "Shared" });
const SHARED = { type: "object", properties: { id: TEXT }, required: ["id"] };

const SCHEMAS = {
  "a named schema is written out at each use": [
    z.object({ a: Shared, b: Shared }),
    { a: SHARED, b: SHARED },
    ["a", "b"],
  ],
  "a union becomes one object": [
    z.discriminatedUnion("kind", [
      z.object({ kind: z.literal("a"), x: z.string() }),
      z.object({ kind: z.literal("b") }),
    ]),
    { kind: { anyOf: ["a", "b"].map((each) => ({ ...TEXT, const: each })) }, x: TEXT },
    ["kind"],
  ],
  "an intersection becomes one object": [Shared.and(z.object({ x: z.string() })), { id: TEXT, x: TEXT }, ["id", "x"]],
  "properties may have the names of keywords": [
    z.object({ id: z.string(), $ref: z.string() }),
    { id: TEXT, $ref: TEXT },
    ["id", "$ref"],
  ],
};

for (const [name, [inputSchema, properties, required]] of Object.entries(SCHEMAS)) {
  test(name, async () => {
    const host = await hostWith({ inputSchema }, () => {});
    assert.deepEqual((await host.tools()).it.inputSchema, { type: "object", properties, required });
  });
}

const NEVER = { not: {} };

test("closed objects are written without a boolean, and still refuse what is unknown", async () => {
  const inputSchema = z.strictObject({ inner: z.strictObject({}).optional() });
  const host = await hostWith({ inputSchema, outputSchema: Shared }, () => ({ id: "a" }));
  const { it } = await host.tools();
  const inner = { type: "object", properties: {}, additionalProperties: NEVER };
  assert.deepEqual(it.inputSchema, { type: "object", properties: { inner }, additionalProperties: NEVER });
  assert.deepEqual(it.outputSchema, { ...SHARED, additionalProperties: NEVER });
  await assert.rejects(host.call("it", { inner: { extra: 1 } }), { code: "INVALID_ARGUMENTS" });
});

const NAME = { $ref: "#/$defs/Name" };
const DATA = { default: { items: false }, const: true };
const WRITTEN = {
  true: [true, {}],
  false: [false, NEVER],
  "a closed object": [{ additionalProperties: false }, { additionalProperties: NEVER }],
  "an array of anything": [{ type: ["array", "null"] }, { type: ["array", "null"], items: {} }],
  "booleans that are data": [DATA, DATA],
  "a reference": [{ anyOf: [{ ...NAME, title: "A" }, true] }, { anyOf: [{ ...TEXT, title: "A" }, {}] }],
  "a reference beside a rule": [
    { ...NAME, maxLength: 3 },
    { maxLength: 3, allOf: [TEXT] },
  ],
};

for (const [name, [written, expected]] of Object.entries(WRITTEN)) {
  test(`a written schema is listed in forms that every client takes: ${name}`, async () => {
    const inputSchema = { type: "object", properties: { value: written }, $defs: { Name: TEXT } };
    const host = await hostWith({ inputSchema }, () => {});
    assert.deepEqual((await host.tools()).it.inputSchema, { type: "object", properties: { value: expected } });
  });
}

test("a written schema keeps the recursion that only the host checks", async () => {
  const tree = { type: "object", properties: { value: { $ref: "#/$defs/Tree" } } };
  const closedBy = (additionalProperties) => ({ ...tree, $defs: { Tree: { ...tree, additionalProperties } } });
  const host = await hostWith({ inputSchema: closedBy(false) }, () => {});
  assert.deepEqual((await host.tools()).it.inputSchema, closedBy(NEVER));
});

test("a refinement that JSON Schema cannot say is checked, and names its place", async () => {
  const inputSchema = z.object({ list: z.array(z.string().refine(async (text) => text !== "no", "not that")) });
  const host = await hostWith({ inputSchema }, () => {});
  await assert.rejects(host.call("it", { list: ["no"] }), { code: "INVALID_ARGUMENTS", message: "`list.0`: not that" });
});

test("a result is held to its schema", async () => {
  const host = await hostWith({ outputSchema: Shared }, ({ give }) => give);
  assert.deepEqual((await host.call("it", { give: { id: "a", secret: 1 } })).structuredContent, { id: "a" });
  await assert.rejects(host.call("it", { give: {} }), /the result fails its schema: `id`/);
});

test("a whole result is held to its schema too, unless it is an error", async () => {
  const host = await hostWith({ outputSchema: z.object({ host: z.hostname() }) }, (result) => result);
  const result = (host) => ({ content: [], structuredContent: { host } });
  assert.deepEqual(await host.call("it", result("example.com")), result("example.com"));
  await assert.rejects(host.call("it", result("a b")), /the result fails its schema: `host`/);
  assert.equal((await host.call("it", { ...result("a b"), isError: true })).isError, true);
});

test("a tool's marks join its own _meta", async () => {
  const ui = { visibility: ["app"] };
  for (const [config, meta] of [
    [{ longRunning: false }, undefined],
    [{ longRunning: true }, { "toolyard/long-running": true }],
    [
      { longRunning: true, approval: true, _meta: { ui } },
      { "toolyard/long-running": true, "toolyard/approval": true, ui },
    ],
  ]) {
    const host = await hostWith(config, () => {});
    assert.deepEqual((await host.tools()).it._meta, meta);
  }
});

test("contents get their resource's _meta unless they have their own", async () => {
  const [uri, usual, own] = ["ui://a/page", { ui: { prefersBorder: true } }, { ui: { prefersBorder: false } }];
  for (const [returned, meta] of [
    ["text", usual],
    [Uint8Array.of(1), usual],
    [{ contents: [{ uri, text: "" }] }, usual],
    [{ contents: [{ uri, text: "", _meta: own }] }, own],
    [{ contents: [{ uri: "ui://a/other", text: "" }] }, undefined],
  ]) {
    const plugin = new Plugin();
    plugin.registerResource("page", uri, { _meta: usual }, () => returned);
    assert.deepEqual(JSON.parse(await offeringsOf(plugin).readResource("page", uri)).contents[0]._meta, meta);
  }
});

test("data that JSON lacks is written as text", async () => {
  const host = await hostWith({}, () => ({
    big: 2n ** 64n,
    bytes: Buffer.from([255]),
    set: new Set([1]),
    content: [1],
  }));
  const expected = { big: "18446744073709551616", bytes: "/w==", set: [1], content: [1] };
  assert.deepEqual((await host.call("it")).structuredContent, expected);
});

test("a mistake in a definition says what is wrong", () => {
  const plugin = new Plugin();
  plugin.registerTool("same", {}, () => {});
  for (const [name, config, message] of [
    ["same", {}, /already a tool called `same`/],
    ["a", { aproval: true }, /unknown option `aproval`/],
    ["b", { inputSchema: { name: "string" } }, /must be like z.object/],
    ["c", { inputSchema: z.string() }, /must describe an object/],
  ]) {
    assert.throws(() => plugin.registerTool(name, config, () => {}), message);
  }
});

test("variables are cut out and decoded", () => {
  for (const [template, uri, variables] of [
    ["t://{a}/x/{b}.md", "t://one%20two/x/v1.md.md", { a: "one two", b: "v1.md" }],
    ["t://{+path}", "t://a/b", { path: "a/b" }],
    ["t://{a}{?q}", "t://1?q=x+y&a=2", { a: "1", q: "x y" }],
    ["t://{a}/x", "t://1/y", undefined],
    ["t://{a}", "t://%ff", undefined],
  ]) {
    assert.deepEqual(matcher(template)(uri), variables);
  }
});

test("a question is answered by its text", async () => {
  const answers = { "Who?": { action: "accept", content: { id: "ada" } } };
  const host = await hostWith({}, async ({ question }) => (await context.elicit(question, Shared)).id, { answers });
  assert.equal((await host.call("it", { question: "Who?" })).content[0].text, "ada");
  await assert.rejects(host.call("it", { question: "constructor" }), { code: "INPUT_REQUIRED" });
});

test("the stand-in's other tools are listed, called and forwarded to", async () => {
  const failed = { content: [{ type: "text", text: "no luck" }], isError: true };
  const others = { "maths-double": ({ n }) => ({ twice: 2 * n }), "maths-fail": () => failed };
  const host = await hostWith({}, ({ how, name }) => calls[how](name, { n: 2 }), { others });
  for (const how of ["forward", "call"]) {
    assert.deepEqual((await host.call("it", { how, name: "maths-double" })).structuredContent, { twice: 4 });
    await assert.rejects(host.call("it", { how, name: "constructor" }), { code: "NOT_FOUND" });
  }
  assert.deepEqual(await host.call("it", { how: "forward", name: "maths-fail" }), failed);
  assert.throws(() => calls.call("maths-fail"), { code: "TOOL_ERROR", message: "no luck" });
  assert.deepEqual(
    calls.list().map(({ name, plugin }) => [plugin, calls.describe(name).name]),
    Object.keys(others).map((name) => ["maths", name]),
  );
});

test("the stand-in has the folders that it is given", async () => {
  await startHost(new Plugin(), { folders: [{ path: "/notes", write: true }] });
  assert.deepEqual(context.folders, [{ path: "/notes", write: true }]);
});

test("the stand-in describes its database with the default limits", async () => {
  await startHost(new Plugin());
  assert.deepEqual(sql.database(), { engine: "sqlite", own: true, limits: { result: 2 ** 24, sql_value: 2 ** 24 } });
});

test("an async transaction commits or rolls back when it ends", async () => {
  await startHost(new Plugin());
  sql.migrate("m", ["CREATE TABLE a (x UNIQUE); INSERT INTO a VALUES (';')"]);
  const insert = (...values) =>
    sql.transaction(async () => {
      for (const value of values) await sql.transaction(async () => sql.execute("INSERT INTO a VALUES ($1)", [value]));
    });
  await insert(1);
  await assert.rejects(insert(2, 1), { code: "SQL_UNIQUE" });
  assert.deepEqual(sql.all("SELECT x FROM a ORDER BY x"), [{ x: 1 }, { x: ";" }]);
});
