// Prints what a user of an npm package can see of it: its exports, their names, and what they compute.
// Usage, from the project that has it: node --input-type=module - PACKAGE SPECIFIER... < package-tour.js
import { createRequire } from "node:module";

const require = createRequire(`${process.cwd()}/`);

function attempt(action) {
  try {
    return action();
  } catch (error) {
    // V8 quotes the variable, whose name is mangled.
    return [error.constructor.name, error.name, error.message.replace(/^\S+ (is not a function)/, "$1")];
  }
}

const isClass = (value) => Function.prototype.toString.call(value).startsWith("class");

function surface(value, depth = 3) {
  if (Object(value) !== value) return typeof value;
  const own = typeof value === "function" ? { name: value.name, length: value.length, class: isClass(value) } : {};
  if (depth === 0) return own;
  const keys = [...Object.keys(value), ...(Object.hasOwn(value, "prototype") ? ["prototype"] : [])];
  const member = (key) => surface(attempt(() => value[key]), depth - 1);
  return { ...own, members: Object.fromEntries(keys.sort().map((key) => [key, member(key)])) };
}

const TOURS = {
  async lodash(load) {
    const [_, fp, chunk] = [await load("lodash"), await load("lodash/fp.js"), await load("lodash/chunk.js")];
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
  async dayjs(load) {
    const dayjs = await load("dayjs");
    for (const plugin of ["utc", "relativeTime"]) dayjs.extend(await load(`dayjs/plugin/${plugin}.js`));
    const day = dayjs.utc("2024-01-31").add(1, "month");
    const japanese = day.locale(await load("dayjs/locale/ja.js"));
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
};

const [name, ...specifiers] = process.argv.slice(2);
const seen = {};
for (const specifier of specifiers) {
  seen[`require ${specifier}`] = surface(require(specifier));
  seen[`import ${specifier}`] = surface(await import(specifier));
}
// These are used through their default export, and the rest through named ones.
const imported = async (specifier) => {
  const namespace = await import(specifier);
  return ["lodash", "dayjs"].includes(name) ? namespace.default : namespace;
};
seen["results by require"] = await TOURS[name](require);
seen["results by import"] = await TOURS[name](imported);
console.log(JSON.stringify(seen));
