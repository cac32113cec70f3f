"""The shapes that source comes in: TypeScript, JSX, both module formats, and files from other editors."""

import json

import pytest

from support.harness import ROOT
from support.protected_packages import tree, write

INSTALLED = ROOT / "node_modules"
POT = """
    export enum Size { Small = 1, Large }
    export interface Order { size: Size }
    export namespace Menu { export const first: string = "tea"; }
    export class Pot { constructor(public readonly order: Order) {} pour(): number { return this.order.size; } }
"""
VIEW = 'export const view = () => <><b id="x">é</b></>;'
SHOW_VIEW = "(({ type, props }) => [type, props.id, props.children])(m.view().props.children)"
CLASSIC = {"jsx": "react", "jsxFactory": "h", "jsxFragmentFactory": "Fragment"}


def tsconfig(**options):
    return {
        "tsconfig.json": f"// Comments are allowed.\n{{'compilerOptions': {json.dumps(options)},}}".replace("'", '"')
    }


def type_errors(customer, files):
    write(customer.project, files)
    flags = ["--noEmit", "--strict", "--module", "nodenext", "--lib", "es2022"]
    return customer.run(INSTALLED / ".bin/tsc", *flags, *files, check=False).stdout


def test_a_typescript_package_installs_runs_and_has_declarations_that_tsc_accepts(workspace, customer):
    files = {
        "src/index.ts": 'export * from "./pot"; export { brew } from "@/tools"; export type { Order } from "./pot.js";',
        "src/pot.ts": POT,
        "src/tools/index.ts": 'import { Pot } from "../pot.ts"; export const brew = (): Pot => new Pot({ size: 2 });',
        "src/extras/milk.ts": "export default function milk(ml: number): string { return `${ml} ml`; }",
        "src/cli.ts": '#!/usr/bin/env -S npx tsx\nimport { brew } from "."; console.log(brew().pour());',
        "test/pot.ts": "",
    }
    exports = {".": {"types": "./src/index.ts", "default": "./src/index.ts"}, "./extras/*": "./src/extras/*.ts"}
    fields = dict(main="src/index.ts", types="src/index.ts", exports=exports, bin="src/cli.ts", files=["src/**/*.ts"])
    output = workspace.protect(workspace.package(files | tsconfig(paths={"@/*": ["./src/*"]}), **fields))
    package = json.loads((output / "package.json").read_text())
    assert (package["main"], package["types"], package["bin"]) == ("src/index.js", "src/index.d.ts", "src/cli.js")
    assert all(name.endswith((".js", ".d.ts", ".json")) and "test" not in name for name in tree(output))

    customer.install(output)
    imports = 'import { brew, Menu, Pot, Size } from "bulb"; import milk from "bulb/extras/milk";\n'
    used = customer.value("[brew() instanceof Pot, Pot.name, Size[2], Menu.first, milk(5)]", imports)
    assert used == [True, "Pot", "Large", "tea", "5 ml"]
    assert customer.run(customer.command("bulb")).stdout == "2\n"
    typed = "const n: number = brew().pour();\n// @ts-expect-error\nmilk('5');\n// @ts-expect-error\nbrew().spill();"
    assert type_errors(customer, {"use.mts": imports + typed}) == ""


def test_a_dual_package_keeps_both_formats_and_their_declarations(workspace, customer):
    files = {
        "index.mts": 'import core from "./index.cjs"; export const kind: "esm" = "esm"; export const n: 1 = core.n;',
        "index.cts": 'import path = require("./sep.cjs"); const api: { n: 1 } = { n: path.one }; export = api;',
        "sep.cts": "const sep: { one: 1 } = { one: 1 }; export = sep;",
    }
    exports = {
        "import": {"types": "./index.mts", "default": "./index.mts"},
        "require": {"types": "./index.cts", "default": "./index.cts"},
    }
    customer.install(workspace.protect(workspace.package(files, exports=exports, files=list(files))))
    assert customer.value('[kind, n, require("bulb")]', 'import { kind, n } from "bulb"') == ["esm", 1, {"n": 1}]
    uses = {
        "use.mts": 'import { kind } from "bulb";\n// @ts-expect-error\nconst k: "cjs" = kind;',
        "use.cts": 'import api = require("bulb");\n// @ts-expect-error\nconst n: 2 = api.n;',
    }
    assert type_errors(customer, uses) == ""


def test_a_declaration_can_import_a_written_one(workspace, customer):
    files = {"index.ts": 'import { T } from "./types"; export const a: T = 1;', "types.d.ts": "export type T = 1;"}
    customer.place(workspace.protect(workspace.package(files)))
    assert type_errors(customer, {"use.mts": 'import { a } from "bulb";\n// @ts-expect-error\nconst b: 2 = a;'}) == ""


def test_exports_with_no_written_type_get_a_warning_and_still_pass_tsc(workspace, customer):
    code = "export function twice(n: number) { return [n].map(String); }\nexport const now = Date.now();"
    applied = workspace.apply(workspace.package({"index.ts": code}))
    assert "index.ts" in applied["warnings"][0]
    customer.install(workspace.root / applied["output"])
    assert type_errors(customer, {"use.mts": 'import { twice, now } from "bulb"; twice(now).length;'}) == ""


@pytest.mark.parametrize(
    "files",
    [
        {"index.tsx": VIEW} | tsconfig(jsx="react-jsx", jsxImportSource="preact"),
        {"index.tsx": 'import { h, Fragment } from "preact";' + VIEW} | tsconfig(**CLASSIC),
        {"index.jsx": "/** @jsxImportSource preact */" + VIEW},
        {"index.jsx": '/** @jsx h */\n/** @jsxFrag Fragment */\nimport { h, Fragment } from "preact";' + VIEW},
        {"index.jsx": VIEW.replace("export const ", "exports.")} | tsconfig(jsxImportSource="preact"),
        {"index.js": VIEW} | tsconfig(jsxImportSource="preact"),
    ],
    ids=["tsx", "classic tsx", "pragma", "classic pragma", "commonjs", "in a .js file"],
)
def test_jsx_is_compiled(workspace, customer, files):
    output = workspace.protect(workspace.package(files, main=next(iter(files))))
    customer.place(output).place(INSTALLED / "preact", "preact")
    assert customer.value(SHOW_VIEW, 'import * as m from "bulb"') == ["b", "x", "é"]


TEXT = '"é\\n1"'
AWKWARD = {
    "bom": {"index.js": f"\ufeffexports.a = {TEXT};\r\n", "package.json": '\ufeff{\r\n"name": "bulb"}\r\n'},
    "crlf": {"index.mjs": "export const a = `é\r\n1`;\r\n", "package.json": {"main": "index.mjs"}},
    "non-ascii": {"index.js": 'exports.a = require("./茶/thé vert😀").ä', "茶/thé vert😀.ts": f"exports.ä = {TEXT}"},
    "non-ascii esm": {"index.ts": 'export { ä as a } from "./茶/é é"', "茶/é é.ts": f"export const ä = {TEXT}"},
    "json": {"index.js": 'exports.a = require("./data.json")', "data.json": f"\ufeff{TEXT}"},
    "json import": {"index.ts": 'import a from "./a.json" with { type: "json" }; export { a }', "a.json": TEXT},
    "json import with no attribute": {"index.ts": 'import a from "./a.json"; export { a }', "a.json": TEXT},
    "mixed": {"index.ts": 'import { a } from "./old"; export { a }', "old.js": f"exports.a = {TEXT}"},
    "await": {"index.ts": 'export const { a } = await import("./late")', "late.ts": f"export const a = {TEXT}"},
    "return": {"index.js": f"exports.a = {TEXT}; if (exports.a) return; exports.a = 0;"},
    "type re-export": {
        "index.ts": 'export { T, a } from "./middle"',
        "middle.ts": 'import { T, a } from "./t"; export { T, a }',
        "t.ts": f"export type T = 1; export const a = {TEXT}",
    },
    "const enum": {
        "index.ts": 'import { E } from "./e"; export const a = E.A',
        "e.ts": f"export const enum E {{ A = {TEXT} }}",
    },
}


@pytest.mark.parametrize("files", AWKWARD.values(), ids=AWKWARD)
def test_awkward_source_still_imports(workspace, customer, files):
    customer.place(workspace.protect(workspace.package(files)))
    assert customer.value("a", 'import { a } from "bulb"') == "é\n1"


@pytest.mark.parametrize("start", ["#!/usr/bin/env node\n", "#!/usr/bin/env node\r\n", "\ufeff#!/usr/bin/env node\n"])
@pytest.mark.parametrize("file", ["cli.js", "cli"])
def test_a_command_keeps_its_shebang_and_is_minified(workspace, start, file):
    output = workspace.protect(workspace.package({file: start + "// Greets.\nconsole.log( 1 );"}, bin=file))
    assert (output / file).read_bytes().rstrip(b";\n") == b"#!/usr/bin/env node\nconsole.log(1)"


def test_assets_and_written_declarations_are_copied_byte_for_byte(workspace):
    files = {"é/logo.png": bytes(range(256)), "data.json": b'\xef\xbb\xbf{ "a": 1 }\r\n', "empty": b""}
    files["index.d.ts"] = b"/** The answer. */\r\nexport const a: 1;"
    output = tree(workspace.protect(workspace.package(files | {"index.ts": "export const a = 1;"})))
    assert {name: output[name] for name in files} == files
