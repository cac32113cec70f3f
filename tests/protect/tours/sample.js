// Real use of the packages that `make test` protects.
import { once } from "node:events";
import fs from "node:fs";
import { attempt } from "./outcomes.js";

export default {
  async lodash(_load, whole) {
    const [_, fp, chunk] = [await whole("lodash"), await whole("lodash/fp.js"), await whole("lodash/chunk.js")];
    const cyclic = { when: new Date(0), set: new Set([1]) };
    cyclic.self = cyclic;
    const upTo = (end) => _(_.range(end)).filter((n) => n % 3);
    return [
      chunk([1, 2, 3, 4, 5], 2),
      upTo(500).map(String).take(4).value(),
      _.template("<% _.each(xs, (x) => { %><%- x %>;<% }) %>")({ xs: ["<a>", "é"] }),
      _.isEqual(_.cloneDeep(cyclic), cyclic),
      _.merge({ a: [{ b: 1 }] }, { a: [{ c: 2 }] }),
      [_.camelCase("Déjà vu 2nd"), _.truncate("😀".repeat(40)), _.isNative(Math.max), _.curry((a, b) => a - b)(_, 1)(3)],
      fp.flow(fp.map(fp.add(1)), fp.sortBy(fp.multiply(-1)))([1, 2, 3]),
      attempt(() => _.debounce(1)),
      // Every function that is quick and gives the same answer twice.
      _.functions(_)
        .filter((name) => !/^(now|random|sample|shuffle|mixin|noConflict|runInContext|defer|delay|template)/.test(name))
        .map((name) => [name, attempt(() => JSON.stringify(_[name]([3, "b", { c: [1] }, 0], 2)))]),
    ];
  },
  async semver(load) {
    const { satisfies, inc, coerce, Range, SemVer, subset } = await load("semver");
    const ranges = ["^1.2", "~1.2.3-rc.1", "1.x || >=3 <4", "1 - 2"];
    return [
      ranges.map((range) => [new Range(range).range, satisfies("1.3.0", range), subset("1.2.x", range)]),
      [inc("1.2.3", "prerelease", "beta"), coerce("v2 final").version, attempt(() => new SemVer("one"))],
    ];
  },
  async zod(load) {
    const tour = ({ z }) => {
      const user = z.object({ mail: z.string().email(), age: z.number().int().default(3), tag: z.enum(["a", "b"]) });
      const inputs = [{ mail: "a@example.com", tag: "a" }, { mail: "a", age: 1.5, tag: 0 }, null];
      return [user.constructor.name, inputs.map((input) => attempt(() => user.parse(input))), z.toJSONSchema?.(user)];
    };
    return [tour(await load("zod")), tour(await load("zod/v3"))];
  },
  async commander(load) {
    const { Command, Option } = await load("commander");
    const make = () =>
      new Command("tea")
        .exitOverride()
        .configureOutput({ writeErr() {} })
        .addOption(new Option("-s, --size <size>").choices(["s", "l"]))
        .option("--no-milk", "black");
    const parse = (args) => attempt(() => make().parse(args, { from: "user" }).opts());
    return [make().helpInformation(), [["-s", "l", "--no-milk"], ["-s", "xl"], ["--sise"]].map(parse)];
  },
  async acorn(load) {
    const { parse } = await load("acorn");
    const sources = ["class A { #p = /\\p{L}+/u; async *f({ a = 1, ...b }) { yield `${a ?? 0}`; } }", "let a, a"];
    return sources.map((source) => attempt(() => parse(source, { ecmaVersion: 2024, locations: true })));
  },
  async yaml(load) {
    const { parse, parseDocument, stringify } = await load("yaml");
    const source = "# note\nbase: &b {n: 0x1f, t: [yes, ~, 1e3]}\ncopy: *b\ntext: >-\n  é\n  😀\n";
    return [parse(source), stringify(parse(source)), String(parseDocument(source)), attempt(() => parse("a: [1"))];
  },
  async ajv(load) {
    const { Ajv } = await load("ajv");
    const schema = { type: "object", required: ["a"], properties: { b: { type: "array", uniqueItems: true } } };
    const validate = new Ajv({ allErrors: true }).compile(schema);
    const invalid = attempt(() => new Ajv().compile({ type: "tea" }));
    return [validate({ a: 1 }), validate({ b: [{}, {}] }), validate.errors, invalid];
  },
  async marked(load) {
    const { marked, Lexer } = await load("marked");
    const source = "# Té\n\n- [x] **a** [b](c)\n\n|a|b|\n|-|:-:|\n|`1`|~~2~~|\n\n> <i>q</i>\n";
    return [marked(source), Lexer.lex(source), attempt(() => marked(1))];
  },
  async dayjs(_load, whole) {
    const dayjs = await whole("dayjs");
    for (const plugin of ["utc", "relativeTime"]) dayjs.extend(await whole(`dayjs/plugin/${plugin}.js`));
    const day = dayjs.utc("2024-01-31").add(1, "month");
    const japanese = day.locale(await whole("dayjs/locale/ja.js"));
    return [day.toISOString(), japanese.format("dddd D MMMM"), japanese.from("2020-01-01")];
  },
  async uuid(load) {
    const { v3, v4, v5, version, parse } = await load("uuid");
    return [v3("é", v3.URL), v5("example.com", v5.DNS), version(v4()), attempt(() => parse("no"))];
  },
  async preact(load) {
    const [{ h, cloneElement, toChildArray }, { memo }] = [await load("preact"), await load("preact/compat")];
    const { type, props, key } = cloneElement(h("a", { key: 1, href: "/" }, "x"), { id: "y" });
    return [type, props, key, toChildArray([1, [null, ["b"]]]), memo(function Tea() {}).displayName];
  },
  async rxjs(load) {
    const [rx, { TestScheduler }] = [await load("rxjs"), await load("rxjs/testing")];
    const { groupBy, mergeMap, toArray, scan } = await load("rxjs/operators");
    const grouped = rx.range(1, 9).pipe(groupBy((n) => n % 3), mergeMap((group) => group.pipe(scan((a, b) => a + b))));
    const replayed = new rx.ReplaySubject(2);
    [1, 2, 3].forEach((n) => replayed.next(n));
    replayed.complete();
    let marbles;
    new TestScheduler((actual) => (marbles = actual)).run(({ cold, expectObservable }) => {
      expectObservable(cold("a-b---c#").pipe(rx.debounceTime(3), rx.retry(1))).toBe("");
    });
    const timed = rx.interval(1).pipe(rx.take(3), rx.zipWith(rx.from("abc")));
    return [
      await Promise.all([grouped, replayed, timed].map((source) => rx.lastValueFrom(source.pipe(toArray())))),
      [marbles, rx.NotificationKind, await attempt(() => rx.firstValueFrom(rx.EMPTY))],
    ];
  },
  async pino(_load, whole) {
    const [pino, lines] = [await whole("pino"), []];
    const options = { base: null, timestamp: false, redact: ["user.*.pin"], customLevels: { tea: 35 } };
    const log = pino(options, { write: (line) => lines.push(line) });
    log.child({ id: 1 }).tea({ user: { a: { pin: 1, name: "é" } } }, "%s of %d", "one", 2);
    log.debug("too low");
    log.error(Object.assign(new TypeError("spilt"), { stack: "" }));
    // A transport is a worker thread, which finds its script by name.
    fs.rmSync("pino.log", { force: true });
    const transport = pino.transport({ target: "pino/file", options: { destination: "pino.log" } });
    await once(transport, "ready");
    transport.ref();
    pino(options, transport).info("from a worker");
    const closed = once(transport, "close");
    transport.end();
    await closed;
    return [lines, fs.readFileSync("pino.log", "utf8")];
  },
};
