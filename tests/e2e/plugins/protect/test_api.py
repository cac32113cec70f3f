"""Minifying leaves a module's exports, their names and its behaviour as they were."""

import pytest

GETTER = 'Object.defineProperty(exports, "one", { enumerable: true, get: function () { return dep.one; } });'
BABEL_STAR = """
    Object.keys(dep).forEach(function (key) {
      if (key === "default" || key === "__esModule") return;
      if (key in exports && exports[key] === dep[key]) return;
      Object.defineProperty(exports, key, { enumerable: true, get: function () { return dep[key]; } });
    });
"""
COMMONJS = {
    "shorthand": "function brew() {} class Pot {} const pour = () => {}; module.exports = { brew, Pot, pour };",
    "assigned": "exports.brew = function boil() {}; module.exports.Pot = class Kettle {}; exports['a-b'] = () => {};",
    "constant": "const limit = 5, label = 'tea'; module.exports = { limit, label };",
    "aliased": "function brew() {} const make = brew; module.exports = make; module.exports.brew = make;",
    "whole re-export": "module.exports = require('./dep.cjs');",
    "re-export by environment": (
        "if (process.env.X) { module.exports = {}; } else { module.exports = require('./dep.cjs'); }"
    ),
    "spread": "const two = 2; module.exports = { ...require('./dep.cjs'), two };",
    "tsc getter": "var dep = require('./dep.cjs');" + GETTER,
    "tsc marker": (
        "Object.defineProperty(exports, '__esModule', { value: true }); exports.default = function brew() {};"
    ),
    "tsc star": "var __exportStar = (m, e) => Object.assign(e, m);\n__exportStar(require('./dep.cjs'), exports);",
    "babel star": "var dep = require('./dep.cjs');" + BABEL_STAR,
    "esbuild": (
        "function brew() {} const all = {}; all.brew = brew; module.exports = all; 0 && (module.exports = { brew });"
    ),
    "esbuild with thousands of names": "0 && (module.exports = {" + ",".join(f"a{n}" for n in range(3000)) + "});",
    "esbuild star": (
        "Object.assign(exports, require('./dep.cjs')); 0 && (module.exports = { ...require('./dep.cjs') });"
    ),
    "umd": "(function (make) { make(exports); })(function (exports) { function brew() {} exports.brew = brew; });",
    "through Object.assign": "function brew() {} Object.assign(exports, { brew });",
    "through a helper": (
        "function brew() {} function add(name, f) { exports[name] = f; } add('a', brew); add('b', class Pot {});"
    ),
    "through a wrapper": (
        "const same = (f) => f; function brew() {} class Pot {} exports.a = same(brew); exports.b = same(Pot);"
    ),
    "through a loop": "function brew() {} function pour() {} for (const f of [brew, pour]) exports[f.name] = f;",
    "through destructuring": (
        "function boil() {} const [brew] = [boil], { pour = () => {} } = {}; exports.a = brew; exports.b = pour;"
    ),
    "anonymous": "const make = () => function () {}; const brew = make(); exports.brew = brew;",
    "direct eval": "exports.a = (function (secret) { const local = 2; return eval('secret + local'); })(1);",
    "sloppy mode": "exports.a = (function () { return typeof this; })(); with ({ b: 1 }) exports.b = b;",
    "strict mode": "'use strict'; exports.a = (function () { return typeof this; })();",
    "top-level this": "this.brew = function brew() {};",
    "getter with an effect": "let n = 0; const o = { get x() { return ++n; } }; o.x; o.x; exports.n = n;",
    "a let that switch cases share": (
        "exports.a = ['a', 'b'].map((kind) => { try { switch (kind) { case 'a': let n = 7; case 'b': return n; } }"
        " catch (error) { return error.name; } });"
    ),
    "error class": "class Spill extends Error { name = this.constructor.name } exports.a = new Spill().name;",
}
ESM = {
    "declarations": "export function brew(a, b) {} export class Pot {} export const pour = async () => {};",
    "renamed": "function boil() {} const x = () => {}; export { boil as brew, x as 'a-b' };",
    "default": "export default class Kettle {}",
    "default by name": "const kettle = () => {}; export default kettle;",
    "anonymous default": "export default function () {}",
    "stars": "export * from './dep.cjs'; export * as dep from './dep.cjs';",
    "frozen": "class Pot {} export const Frozen = Object.freeze(Pot);",
    "wrapped": "const same = (f) => f; export const brew = same(function brew() {});",
}
CASES = {name: ("index.cjs", code) for name, code in COMMONJS.items()}
CASES |= {name: ("index.mjs", code) for name, code in ESM.items()}
DESCRIBE = """
    const show = (value) => (typeof value === "function" ? `${value.name}/${value.length}` : value);
    const all = (module) => [show(module), Object.entries(module).map(([key, value]) => [key, show(value)])];
    const describe = async (name) => [all(require(name)), all(await import(name))];
"""


@pytest.mark.parametrize(("file", "code"), CASES.values(), ids=CASES)
def test_a_module_looks_the_same_through_require_and_import(workspace, customer, file, code):
    path = workspace.package({file: code, "dep.cjs": "exports.one = function one() {};"}, main=file)
    customer.place(workspace.root / path, "before").place(workspace.protect(path), "after")
    before, after = customer.value('[await describe("before"), await describe("after")]', DESCRIBE)
    assert after == before
