// Shows each behaviour that the SDKs share. Its twins are ../python and tests/fixtures/behaviours.

import { execSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname } from "node:path";

import { calls, Plugin, sql, ToolError } from "@toolyard/sdk";
// @ts-expect-error Only this project installs it, and the checkout does not.
import axios from "axios";
// @ts-expect-error It has no types.
import lodash from "lodash";
import YAML from "yaml";
import * as z from "zod";

const plugin = new Plugin({
  wants: {
    dirs: [{ guest: "/data", write: true }, {}],
    net: ["api.example.com"],
    secrets: [{ name: "token", to: ["api.example.com"], header: "X-Key" }],
    sql: true,
    sampling: true,
    calls: ["other-*"],
    config: ["greeting"],
  },
});
const reads = { annotations: { readOnlyHint: true } };
const PNG = Uint8Array.of(0x89, 0x50, 0x4e, 0x47);

plugin.registerTool(
  "echo",
  { ...reads, description: "Returns the text that it is given.", inputSchema: z.object({ text: z.string() }) },
  ({ text }) => text,
);

plugin.registerTool(
  "add",
  {
    title: "Add",
    annotations: { readOnlyHint: true, idempotentHint: true },
    inputSchema: z.object({ a: z.int().min(0).describe("The first number."), b: z.int().default(1) }),
    outputSchema: z.object({ sum: z.int() }),
  },
  ({ a, b }) => ({ sum: a + b }),
);

plugin.registerTool("nothing", {}, () => {});
plugin.registerTool("picture", reads, () => ({ content: [{ type: "image", data: PNG, mimeType: "image/png" }] }));

const Tree = z.object({
  label: z.string(),
  get children() {
    return z.array(Tree).optional();
  },
});
const labels = (tree: z.infer<typeof Tree>): string[] => [tree.label, ...(tree.children ?? []).flatMap(labels)];

plugin.registerTool(
  "shapes",
  {
    ...reads,
    inputSchema: z.object({
      tree: Tree,
      pair: z.tuple([z.int(), z.string()]),
      colour: z.enum(["red", "green"]),
      note: z.string().nullish(),
    }),
  },
  ({ tree, pair, colour, note }) => [...labels(tree), pair[1].repeat(pair[0]), colour, note ?? "no note"],
);

plugin.registerTool("refuse", reads, () => {
  throw new ToolError("there is no such thing", "NOT_FOUND");
});

function explode(): never {
  throw new RangeError("boom");
}

plugin.registerTool("crash", reads, () => explode());
plugin.registerTool("erase", { approval: true }, () => "erased");
plugin.registerTool("whoami", reads, (_, ctx) => ({ caller: ctx.caller ?? null, request_id: ctx.requestId }));
plugin.registerTool("greeting", reads, (_, ctx) => ctx.config(z.object({ greeting: z.string() })).greeting);

plugin.registerTool("chatter", reads, (_, ctx) => {
  console.log("printed words");
  ctx.log("warning", "logged words");
  ctx.progress(1, 2, "halfway");
});

plugin.registerTool("touch", reads, (_, ctx) => ctx.resourceUpdated("fixture://readme"));

// Packages may draw during the build, and may keep the function.
lodash.random(1, true);
const { random } = Math;
plugin.registerTool("dice", reads, () => ({ random: [`${random()}`, crypto.randomUUID()], now: Date.now() / 1000 }));

plugin.registerTool("nap", reads, async () => {
  const started = performance.now();
  await new Promise((wake) => setTimeout(wake, 50));
  return (performance.now() - started) / 1000;
});

const AtPath = z.object({ path: z.string() });

plugin.registerTool("write_file", { inputSchema: AtPath.extend({ text: z.string() }) }, ({ path, text }) => {
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.writeFileSync(path, text);
});
plugin.registerTool("write_file_as_reader", { ...reads, inputSchema: AtPath }, ({ path }) =>
  fs.writeFileSync(path, ""),
);
plugin.registerTool("read_file", { ...reads, inputSchema: AtPath }, ({ path }) => readFile(path, "utf8"));
plugin.registerTool("list_folder", { ...reads, inputSchema: AtPath }, ({ path }) => fs.readdirSync(path));

plugin.registerTool(
  "fetch",
  {
    inputSchema: z.object({
      url: z.string(),
      method: z.string().default("GET"),
      body: z.string().optional(),
      timeout_ms: z.int().default(20_000),
    }),
  },
  async ({ url, method, body, timeout_ms }) => {
    const signal = AbortSignal.timeout(timeout_ms);
    const response = await fetch(url, { method, body, signal, headers: { Authorization: "mine" } });
    return { status: response.status, kind: response.headers.get("Content-Type"), body: await response.text() };
  },
);

plugin.registerTool(
  "fetch_many",
  { ...reads, inputSchema: z.object({ url: z.string(), count: z.int() }) },
  async ({ url, count }) => {
    let successes = 0;
    while (count--) successes += Number((await fetch(url)).ok);
    return successes;
  },
);

plugin.onInit(() => {
  sql.migrate("behaviours", ["CREATE TABLE tasks (title TEXT UNIQUE)", "ALTER TABLE tasks ADD COLUMN rank INTEGER"]);
});

plugin.registerTool("add_tasks", { inputSchema: z.object({ titles: z.array(z.string()) }) }, ({ titles }) =>
  sql.transaction(() =>
    titles.reduce((sum, title, rank) => sum + sql.execute("INSERT INTO tasks VALUES ($1, $2)", [title, rank]), 0),
  ),
);
plugin.registerTool("tasks", reads, () => sql.all("SELECT title, rank FROM tasks ORDER BY title"));

plugin.registerTool("cells", reads, () => {
  const values = [null, true, -(2n ** 53n) - 1n, 1.5, "é", Uint8Array.of(0, 255), { a: [1] }];
  const typed = values.map((value) => sql.value("SELECT typeof($1)", [value]));
  return [
    ...typed,
    `${sql.value("SELECT $1", [values[2]])}`,
    Buffer.from(sql.value("SELECT $1", [values[5]])).toString("hex"),
  ];
});

plugin.registerTool("keep", {}, () => {
  sql.migrate("files", ["CREATE TABLE files (id {{id}}, data {{bytes}}, tags JSONB, size BIGINT, price NUMERIC)"]);
  const values = [Uint8Array.of(0, 255), ["é"], 3, "0.25"];
  sql.execute("INSERT INTO files (data, tags, size, price) VALUES ($1, $2, $3, $4)", values);
  const totals = "(SELECT avg(size) / 2 FROM files) AS mean, (SELECT sum(price) FROM files) AS total";
  const row = sql.one<any>(`SELECT id, data, tags, ${totals} FROM files ORDER BY id DESC`);
  const tags = sql.isPostgres() ? row.tags : JSON.parse(row.tags);
  return [sql.isPostgres(), row.id, Buffer.from(row.data).toString("hex"), tags, Number(row.mean), Number(row.total)];
});

plugin.registerTool("interview", reads, async (_, ctx) => {
  const who = await ctx.elicit("Who are you?", z.object({ name: z.string(), age: z.int().nullish() }));
  await ctx.elicitUrl(`Sign in, ${who.name}`, "https://example.com/sign-in");
  return `Welcome, ${who.name}`;
});

plugin.registerTool("survey", reads, async (_, ctx) => {
  const [roots, idea] = await Promise.all([ctx.listRoots(), ctx.sample("Name a colour", { maxTokens: 10 })]);
  return [roots[0].uri, idea];
});

plugin.registerDynamicTools({
  list: (ctx) => (ctx.config().extra ?? []).map((name: string) => ({ name, inputSchema: { type: "object" } })),
  call: (name, args) => ({ name, arguments: args }),
});

const fruits = (typed: string) => ["apple", "apricot", "banana"].filter((fruit) => fruit.startsWith(typed));

plugin.registerResource(
  "readme",
  "fixture://readme",
  { description: "What this is.", mimeType: "text/markdown" },
  () => "# Behaviours",
);
plugin.registerResource("logo", "fixture://logo", {}, () => PNG);
plugin.registerResource("note", "fixture://notes/{name}", { complete: { name: fruits } }, (_, { name }) => {
  if (name === "missing") throw new ToolError("there is no such note", "NOT_FOUND");
  return `About ${name}`;
});

plugin.registerPrompt(
  "recipe",
  {
    description: "Asks for a recipe.",
    argsSchema: z.object({ fruit: z.string().describe("What to cook."), style: z.string().optional() }),
    complete: { fruit: fruits },
  },
  ({ fruit, style }) => [
    { role: "user", content: `Cook ${fruit}` },
    { role: "assistant", content: style ?? "Any style?" },
  ],
);

plugin.registerRoutes(async (request) => {
  const { pathname, search } = new URL(request.url);
  if (pathname !== "/mirror") return new Response(null, { status: 404 });
  const seen = `${request.method} ${pathname}${search} ${await request.text()}`;
  return new Response(seen, { status: 201, headers: { ETag: "seen" } });
});

// The Python twin has these too.

const AtTool = { name: z.string(), given: z.record(z.string(), z.unknown()).optional() };

plugin.registerTool("folders", reads, (_, ctx) => ctx.folders);
plugin.registerTool("list_others", reads, () => calls.list());
plugin.registerTool("describe_other", { ...reads, inputSchema: AtTool }, ({ name }) => calls.describe(name));
plugin.registerTool("call_other", { inputSchema: AtTool }, ({ name, given }) => [calls.call(name, given).content]);
plugin.registerTool("forward", { inputSchema: AtTool }, ({ name, given }) => calls.forward(name, given));

// The twins have none of the rest.

// The build would refuse this, but for `allowUnsupported` in package.json.
plugin.registerTool("run_a_program", {}, () => execSync("true"));

plugin.registerTool("render", { ...reads, inputSchema: z.object({ text: z.string() }) }, ({ text }) => [
  lodash.kebabCase(text),
  createHash("sha256").update(text).digest("hex"),
]);

plugin.registerTool("fetch_together", { ...reads, inputSchema: z.object({ urls: z.array(z.string()) }) }, ({ urls }) =>
  Promise.all(urls.map(async (url) => (await fetch(new Request(url))).text())),
);

plugin.registerTool("fetch_yaml", { ...reads, inputSchema: { url: z.string() } }, async ({ url }) =>
  YAML.parse((await axios.get(url, { params: { q: "a b" } })).data),
);

// The tests have Node run the same code, and compare.
plugin.registerTool("evaluate", { inputSchema: { code: z.string() } }, async ({ code }) =>
  JSON.stringify(await new Function(`return (async () => { ${code} })()`)()),
);

// A property in a literal must not cost this file's stack traces their lines.
plugin.registerTool("is_word", { ...reads, inputSchema: { text: z.string() } }, ({ text }) => /^\p{L}+$/u.test(text));

let hasFired = false;
plugin.registerTool("leave_a_timer", reads, () => void setTimeout(() => (hasFired = true), 1));
plugin.registerTool("has_timer_fired", reads, () => hasFired);

plugin.registerTool("tidy", { inputSchema: AtPath }, ({ path }) => {
  fs.mkdirSync(`${path}/a/b`, { recursive: true });
  fs.writeFileSync(`${path}/a/b/first`, Uint8Array.of(1));
  fs.appendFileSync(`${path}/a/b/first`, "02", "hex");
  fs.renameSync(`${path}/a/b/first`, `${path}/a/second`);
  const seen: unknown[] = [fs.readdirSync(path, { recursive: true }), fs.statSync(`${path}/a/second`).size];
  seen.push(fs.readFileSync(`${path}/a/second`).toString("hex"));
  fs.rmSync(`${path}/a`, { recursive: true });
  try {
    fs.readFileSync(`${path}/a/second`);
  } catch (error) {
    seen.push((error as NodeJS.ErrnoException).code);
  }
  return [...seen, fs.existsSync(`${path}/a`)];
});

const Count = z.strictObject({ count: z.int() });
plugin.registerTool("closed", { ...reads, inputSchema: Count, outputSchema: Count }, (count) => count);

const SKILL = "---\nname: tidy-up\ndescription: Tidies a folder.\n---\nRead the rules first.\n";
plugin.registerResource("tidy-up", "skill://tidy-up/SKILL.md", { mimeType: "text/markdown" }, () =>
  fs.existsSync("/skill/SKILL.md") ? fs.readFileSync("/skill/SKILL.md", "utf8") : SKILL,
);
plugin.registerResource("tidy-up/Rules.v2.md", "skill://tidy-up/references/Rules.v2.md", {}, () => "Keep it short.");
plugin.registerResource("tidy-up/logo.png", "skill://tidy-up/logo.png", { mimeType: "image/png" }, () => PNG);

const OTHER_SKILL = "---\nname: sweep\ndescription: Sweeps up.\n---\n";
plugin.registerResource("sweep", "skill://tidy-up/sweep/SKILL.md", { mimeType: "text/markdown" }, () => OTHER_SKILL);

plugin.registerTool("labour", { ...reads, longRunning: true }, async (_, ctx) => {
  const [root] = await ctx.listRoots();
  await new Promise((wake) => setTimeout(wake, 2500));
  return root.uri;
});

export default plugin;
