// Real use of the packages that only `make test-wide` protects. Every server listens on loopback.
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import path from "node:path";
import { ask, attempt } from "./outcomes.js";

// MobX's source leaves this to its bundler.
globalThis.__DEV__ = true;

export default {
  async express(_load, whole) {
    const express = await whole("express");
    const router = express.Router().post("/:id", (request, response) => response.json([request.params, request.body]));
    const app = express().use(express.json()).use("/tea", router);
    app.get("/moved", (_, response) => response.cookie("a", 1).redirect("/absent?a=1"));
    const server = app.listen(0, "127.0.0.1");
    await once(server, "listening");
    const answers = [await ask(server, "/tea/%C3%A9", { cups: 2 }), await ask(server, "/moved")];
    server.close();
    return [answers, attempt(() => app.use(1))];
  },
  async chalk(load) {
    const { Chalk } = await load("chalk");
    return [1, 2, 3].map((level) => {
      const chalk = new Chalk({ level });
      return chalk.bold.hex("#c0ffee")(`a\n${chalk.bgRed.underline("é")}`);
    });
  },
  async handlebars(_load, whole) {
    const handlebars = (await whole("handlebars")).create();
    handlebars.registerPartial("item", "{{@index}}:{{loud this}} ");
    handlebars.registerHelper("loud", (text) => text.toUpperCase());
    const source = "{{#each xs}}{{> item}}{{else}}none{{/each}}{{{raw}}}";
    const render = handlebars.compile(source);
    return [render({ xs: ["<a>", "é"], raw: "<b>" }), handlebars.precompile(source), attempt(() => handlebars.parse("{{#a}"))];
  },
  async "js-yaml"(load) {
    const yaml = await load("js-yaml");
    const value = yaml.load("base: &b {n: 0x1f, t: [true, ~, 1e3]}\ncopy: *b\ntext: >-\n  é\n  😀\n");
    return [value, yaml.dump(value), attempt(() => yaml.load("a: [1"))];
  },
  async graphql(load) {
    const { buildSchema, graphql, printSchema, getIntrospectionQuery } = await load("graphql");
    const schema = buildSchema("enum Size { S L } type Tea { size: Size, cups: Int! } type Query { tea(size: Size): Tea }");
    const rootValue = { tea: async ({ size }) => ({ size, cups: size === "L" ? 2 : null }) };
    const sources = ["{ a: tea(size: L) { cups } tea(size: S) { cups } }", "{ tee }", "{", getIntrospectionQuery()];
    return [printSchema(schema), await Promise.all(sources.map((source) => graphql({ schema, source, rootValue })))];
  },
  async "react-dom"(load) {
    const [{ createElement: h, useId, useState, Suspense }, server] = [await load("react"), await load("react-dom/server")];
    const Cup = ({ name }) => h("li", { id: useId(), style: { marginTop: useState(2)[0] } }, name, "<é>");
    const Later = async () => h(Cup, { name: "later" });
    const stream = await server.renderToReadableStream(h(Suspense, { fallback: "…" }, h(Later)));
    await stream.allReady;
    const invalid = attempt(() => server.renderToString(h("br", null, "child")));
    return [server.renderToString(h("ul", null, h(Cup, { name: "now" }))), await new Response(stream).text(), invalid];
  },
  async ws(load) {
    const { WebSocket, WebSocketServer } = await load("ws");
    const server = new WebSocketServer({ host: "127.0.0.1", port: 0, perMessageDeflate: true });
    server.on("connection", (socket) => socket.on("message", (data) => socket.send(`${data}`.toUpperCase())));
    await once(server, "listening");
    const client = new WebSocket(`ws://127.0.0.1:${server.address().port}`);
    await once(client, "open");
    client.send("thé ".repeat(400));
    const [echo] = await once(client, "message");
    client.close(4000, "done");
    const closed = await once(client, "close");
    server.close();
    return [`${echo}`, client.extensions, closed.map(String)];
  },
  async "date-fns"(load) {
    const [fns, { ja, fr }, fp] = [await load("date-fns"), await load("date-fns/locale"), await load("date-fns/fp")];
    const day = fns.parse("31 janvier 2024", "d MMMM yyyy", new Date(2020, 0), { locale: fr });
    const span = { start: day, end: fp.addBusinessDays(400)(day) };
    return [fns.format(span.end, "PPPP", { locale: ja }), fns.intervalToDuration(span), attempt(() => fns.format(NaN, "y"))];
  },
  async fastify(_load, whole) {
    const app = (await whole("fastify"))();
    const shape = { type: "object", required: ["cups"], properties: { cups: { type: "integer" } } };
    const schema = { body: shape, response: { 200: shape } };
    await app.register(async (tea) => tea.post("/:id", { schema }, ({ body }) => ({ ...body, hidden: 1 })), { prefix: "/tea" });
    const send = async (url, body) => (await app.inject({ method: "POST", url, body })).json();
    return [await send("/tea/1", { cups: "2" }), await send("/tea/1", {}), await send("/absent", {}), app.printRoutes()];
  },
  async undici(load) {
    const { Client, Headers, Response } = await load("undici");
    const server = createServer((request, response) => request.pipe(response)).listen(0, "127.0.0.1");
    await once(server, "listening");
    const client = new Client(`http://127.0.0.1:${server.address().port}`);
    const { statusCode, body } = await client.request({ path: "/", method: "POST", body: "thé" });
    const echo = await body.text();
    await client.close();
    server.close();
    const form = await new Response(new URLSearchParams({ a: "é" })).formData();
    return [statusCode, echo, [...form], attempt(() => new Headers({ "a b": 1 }))];
  },
  async prettier(load) {
    const { format } = await load("prettier");
    const sources = { typescript: "enum A{B=1}let f=<T,>(a:T)=>a", css: "a{color:RED}", markdown: "a|b\n-|-\né|2", babel: "let =" };
    return Promise.all(Object.entries(sources).map(([parser, source]) => attempt(() => format(source, { parser }))));
  },
  async typescript(_load, whole) {
    const ts = await whole("typescript");
    fs.writeFileSync("checked.ts", "enum E { A }\nexport const a: string[] = [E.A].map(async (n) => n ** 2);");
    const program = ts.createProgram(["checked.ts"], { lib: ["lib.es2015.d.ts"], types: [] });
    const errors = ts.getPreEmitDiagnostics(program).map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, " "));
    return [errors, ts.transpile(fs.readFileSync("checked.ts", "utf8"))];
  },
  async eslint(load) {
    const { ESLint } = await load("eslint");
    const rules = { "no-unused-vars": 2, "prefer-const": 1, eqeqeq: 2, "no-unreachable": 2 };
    const eslint = new ESLint({ overrideConfigFile: true, overrideConfig: { rules }, fix: true });
    const [{ messages, output }] = await eslint.lintText("let a = 1; export function f(b) { return a == 1; f(); }");
    return [messages, output];
  },
  async mobx(load) {
    const { autorun, makeAutoObservable, observable, toJS, computed } = await load("mobx");
    const cart = makeAutoObservable({
      items: new Map(),
      get total() {
        return [...this.items.values()].reduce((sum, { cups }) => sum + cups, 0);
      },
      add(name, cups) {
        this.items.set(name, { cups });
      },
    });
    const totals = [];
    autorun(() => totals.push(cart.total));
    [2, 2, 5].forEach((cups) => cart.add("tea", cups));
    const cyclic = computed(() => cyclic.get(), { name: "cyclic" });
    return [totals, [...toJS(cart.items)], toJS(observable([1, [2]])), attempt(() => cyclic.get())[0]];
  },
  async moment(_load, whole) {
    const moment = await whole("moment");
    const day = moment.utc("2024-01-31").add(1, "month");
    return ["ja", "ru", "ar"].map((locale) => [day.locale(locale).format("LLLL"), day.from("2020-01-01")]);
  },
  async "iconv-lite"(_load, whole) {
    const iconv = await whole("iconv-lite");
    const encoded = ["shiftjis", "gb18030", "koi8-r", "utf7"].map((name) => [name, iconv.encode("茶 чай", name)]);
    return [encoded.map(([name, bytes]) => [bytes, iconv.decode(bytes, name)]), attempt(() => iconv.encode("", "tea"))];
  },
  async "sql.js"(_load, whole) {
    const db = new (await (await whole("sql.js"))()).Database();
    db.create_function("twice", (n) => n * 2);
    db.run("create table tea (name, cups); insert into tea values ('é', 1), ('é', 2)");
    return [db.exec("select name, twice(sum(cups)) from tea group by 1"), attempt(() => db.run("select absent"))];
  },
  async protobufjs(_load, whole) {
    const source = 'syntax = "proto3"; message Tea { string name = 1; repeated sint32 cups = 2; map<string, Tea> kin = 3; }';
    const Tea = (await whole("protobufjs")).parse(source).root.lookupType("Tea");
    const bytes = Tea.encode(Tea.fromObject({ name: "é", cups: [-1, 300], kin: { a: { name: "b" } } })).finish();
    return [bytes, Tea.decode(bytes), Tea.verify({ name: 1 }), attempt(() => Tea.decode(bytes.subarray(0, 3)))];
  },
  async vue(load) {
    const [vue, { renderToString }] = [await load("vue"), await load("vue/server-renderer")];
    const template = '<p v-for="n in cups" :class="{ odd: n % 2 }">{{ n }}é</p>';
    const app = vue.createSSRApp({ template, setup: () => ({ cups: vue.computed(() => vue.ref(3).value) }) });
    // This build has no dependencies, so all of its code is protected.
    const bundled = await load("vue/dist/vue.esm-browser.js");
    const [state, seen] = [bundled.reactive({ cups: [] }), []];
    bundled.watchSyncEffect(() => seen.push(state.cups.length));
    state.cups.push(1);
    return [await renderToString(app), seen];
  },
  async postcss(_load, whole) {
    const postcss = await whole("postcss");
    const plugin = { postcssPlugin: "tea", Declaration: { color: (found) => void found.cloneBefore({ prop: "fill" }) } };
    const { css, map } = await postcss([plugin]).process("@media x { a { color: red } }", { from: "a.css", map: { inline: false } });
    return [css, map, attempt(() => postcss.parse("a {"))];
  },
  async yargs(_load, whole) {
    const yargs = await whole("yargs");
    const make = () => yargs().scriptName("tea").locale("fr").wrap(60).strict().fail(false).option("cups", { type: "number", alias: "c" });
    return [make().parse("-c 2"), await make().getHelp(), attempt(() => make().parse("--milk"))];
  },
  async jose(load) {
    const { SignJWT, jwtVerify, CompactEncrypt, compactDecrypt } = await load("jose");
    const key = new Uint8Array(32);
    const token = await new SignJWT({ a: "é" }).setProtectedHeader({ alg: "HS256" }).sign(key);
    const sealed = await new CompactEncrypt(Buffer.from("tea")).setProtectedHeader({ alg: "A256KW", enc: "A128GCM" }).encrypt(key);
    const forged = await attempt(() => jwtVerify(token, new Uint8Array(32).fill(1)));
    return [token, await jwtVerify(token, key), [...(await compactDecrypt(sealed, key)).plaintext], forged];
  },
  async bluebird(_load, whole) {
    const Bluebird = await whole("bluebird");
    const api = Bluebird.promisifyAll({ add: (a, b, done) => done(a ? null : new Error("none"), a + b) });
    return Promise.all([
      Bluebird.map([1, 2, 3], (n) => api.addAsync(n, 1), { concurrency: 2 }).call("join", "-"),
      Bluebird.join(1, Bluebird.props({ a: api.addAsync(1, 1) }).get("a"), (a, b) => a + b),
      api.addAsync(0, 0).error((error) => error.isOperational),
      new Bluebird(() => {}).timeout(1).catch(Bluebird.TimeoutError, String),
    ]);
  },
  async "core-js-pure"(_load, whole) {
    const core = await whole("core-js-pure");
    const url = new core.URL("../é?a=1", "http://bücher.example/a/b");
    const odd = core.Iterator.range(0, 9).filter((n) => n % 2);
    const union = new core.Set([1]).union(new core.Set([2]));
    return [url.href, odd.toArray(), [...union], await core.Promise.any([1]), core.structuredClone({ a: [1] })];
  },
  async "highlight.js"(_load, whole) {
    const hljs = await whole("highlight.js");
    const source = 'def f(a=0x1f): # é\n  return "<b>" + `x` /* c */ SELECT 1;';
    return hljs.listLanguages().map((language) => hljs.highlight(source, { language }).value);
  },
  async piscina(_load, whole) {
    fs.writeFileSync("task.mjs", "export default (n) => { if (!n) throw new RangeError('none'); return n * 2; };");
    const pool = new (await whole("piscina"))({ filename: path.resolve("task.mjs"), minThreads: 1, maxThreads: 1 });
    const results = await Promise.all([1, 0, 2].map((n) => attempt(() => pool.run(n))));
    await pool.close();
    return results;
  },
  async three(load) {
    const [three, { OBJExporter }] = [await load("three"), await load("three/addons/exporters/OBJExporter.js")];
    const mesh = new three.Mesh(new three.IcosahedronGeometry(1), new three.MeshBasicMaterial());
    mesh.rotateY(0.3).updateMatrixWorld();
    const hits = new three.Raycaster(new three.Vector3(0.1, 0.1, 5), new three.Vector3(0, 0, -1)).intersectObject(mesh);
    return [hits.map(({ point }) => point), new OBJExporter().parse(mesh), new three.Color("teal").getHSL({})];
  },
  // With no `connection`, it only writes SQL.
  async knex(_load, whole) {
    const knex = await whole("knex");
    return ["pg", "mysql", "mssql"].map((client) => {
      const db = knex({ client });
      const query = db("tea").join("pot", "pot.id", "tea.pot").whereIn("cups", [1, "é"]).orderBy("cups").limit(2);
      return [`${query}`, `${db.schema.createTable("tea", (table) => table.increments())}`];
    });
  },
  async "@tanstack/query-core"(load) {
    const { QueryClient, QueryObserver, dehydrate } = await load("@tanstack/query-core");
    const [client, states] = [new QueryClient(), []];
    let tries = 0;
    const queryFn = async () => (++tries % 2 ? Promise.reject(new Error("cold")) : tries);
    const options = { queryKey: ["tea", { b: 1, a: 2 }], queryFn, retry: 1, retryDelay: 1 };
    const stop = new QueryObserver(client, options).subscribe((state) => states.push([state.status, state.data, state.failureCount]));
    await client.fetchQuery(options);
    await client.invalidateQueries({ queryKey: ["tea"] });
    stop();
    return [states, dehydrate(client).queries.map(({ queryHash }) => queryHash)];
  },
  async "pdf-lib"(_load, whole) {
    const { PDFDocument, StandardFonts, rgb, degrees } = await whole("pdf-lib");
    const document = await PDFDocument.create({ updateMetadata: false });
    const [page, font] = [document.addPage(), await document.embedFont(StandardFonts.TimesRoman)];
    page.drawText("Thé", { font, color: rgb(0, 0.5, 0), rotate: degrees(30) });
    document.getForm().createCheckBox("milk").addToPage(page);
    const saved = await document.saveAsBase64();
    const fields = (await PDFDocument.load(saved)).getForm().getFields();
    return [saved, fields.map((field) => [field.constructor.name, field.getName()]), attempt(() => page.drawText("茶"))];
  },
  // Its main.ts would listen on every interface, so the application is started here instead.
  async nest(load) {
    const [{ NestFactory }, { ValidationPipe }] = [await load("@nestjs/core"), await load("@nestjs/common")];
    const app = await NestFactory.create((await load("nest")).AppModule, { logger: false, abortOnError: false });
    const server = await app.useGlobalPipes(new ValidationPipe({ transform: true })).listen(0, "127.0.0.1");
    const answers = [await ask(server, "/"), await ask(server, "/users/7"), await ask(server, "/absent")];
    for (const order of [{ cups: "2", size: "large" }, { cups: 0, size: "huge" }]) answers.push(await ask(server, "/orders", order));
    await app.close();
    return answers;
  },
};
