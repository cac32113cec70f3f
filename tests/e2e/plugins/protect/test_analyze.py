"""What analyze says of a package."""

import json

import pytest

from support.protected_packages import INDEX, TOKEN, findings

# Made up, and in pieces so that no scanner takes this file for a leak.
PASSWORD = "tulip4bulb9saffron"
PEM = "-----BEGIN PRIVATE " + "KEY-----\\n" + "Tulip0" * 10

FINDINGS = [
    ("a.js", "eval(code)", "eval"),
    ("a.js", "(0, eval)(code)", "eval"),
    ("a.js", "new Function(code)", "eval"),
    ("a.js", "function f() {} log(f.name)", "function_name"),
    ("a.js", "log(thing.constructor.name)", "function_name"),
    ("a.js", "function f() {} log(f.toString())", "source_text"),
    ("a.js", "const f = () => 1; log(`${f}`)", "source_text"),
    ("a.js", "const f = () => 1; log('(' + f + ')()')", "source_text"),
    ("a.js", "Function.prototype.toString.call(thing)", "source_text"),
    ("a.js", "require('./' + name)", "computed_require"),
    ("a.mjs", "import(`./${name}.js`)", "computed_require"),
    ("a.js", f"send('{TOKEN}')", "embedded_key"),
    ("a.js", f"const dbPassword = '{PASSWORD}'", "embedded_key"),
    ("a.js", f"connect({{ api_key: '{PASSWORD}' }})", "embedded_key"),
    ("a.js", f"exports.apiKey = '{PASSWORD}'", "embedded_key"),
    ("a.js", f"const secret = process.env.SECRET || '{PASSWORD}'", "embedded_key"),
    ("a.ts", f"export class Db {{ password = '{PASSWORD}' }}", "embedded_key"),
    ("a.js", f"sign('{PEM}')", "embedded_key"),
    ("a.json", f'{{"auth": "{TOKEN}"}}', "embedded_key"),
    ("a.js", "//# sourceMappingURL=a.js.map", "source_map"),
    ("a.css", "/*# sourceMappingURL=data:application/json;base64,e30= */", "source_map"),
    ("a.mts", "export const here = __dirname", "commonjs_in_esm"),
    ("a.ts", "@sealed export class A {}", "decorator"),
    ("a.js", "require('./absent')", "broken_import"),
    ("a.js", "let = = 1", "syntax_error"),
]


@pytest.mark.parametrize(("file", "code", "kind"), FINDINGS, ids=[f"{n}-{case[2]}" for n, case in enumerate(FINDINGS)])
def test_a_finding_has_its_file_and_line_and_never_a_keys_value(workspace, file, code, kind):
    analysis = workspace.call("analyze", path=workspace.package({f"é/{file}": f"\ufeff\r\n\n{code}\n"}))
    assert findings(analysis) == [(f"é/{file}", 3, kind)]
    assert "Tulip0" not in json.dumps(analysis) and PASSWORD not in json.dumps(analysis)


def test_a_file_that_must_not_ship_is_a_finding(workspace):
    kinds = {
        "a.js.map": "source_map",
        "a.key": "private_key",
        ".env": "credentials_file",
        "A.vue": "unsupported_source",
    }
    analysis = workspace.call("analyze", path=workspace.package(dict.fromkeys(kinds, ""), main="dist/index.js"))
    assert {file: kind for file, _, kind in findings(analysis)} == kinds | {"package.json": "missing_entry_point"}


def test_what_only_looks_like_a_hazard_is_not_one(workspace):
    code = """
        // eval(code)
        const token = process.env.TOKEN, password = "Enter your password", said = "require(name)";
        log(user.name, count.toString(), sheet.eval(cell), require(`path`), said);
    """
    assert findings(workspace.call("analyze", path=workspace.package({"index.js": code}))) == []


def test_analyze_describes_entry_points_modules_and_sizes(workspace):
    files = {
        "a.cjs": 'exports.a = require("@scope/dep/deep"); require("node:fs");',
        "b.mts": 'import "./a.cjs"; export type T = 1; export const b = 1; export default 2;',
        "logo.svg": "<svg/>",
    }
    path = workspace.package(files, main="a.cjs", exports={"import": "./b.mts"})
    analysis = workspace.call("analyze", path=path)
    assert analysis["entry_points"] == [{"field": "main", "path": "a.cjs"}, {"field": "exports", "path": "b.mts"}]
    assert analysis["dependencies"] == ["@scope/dep", "node:fs"]
    assert [(m["file"], m["format"], m["bytes"], m["imports"], m["exports"]) for m in analysis["modules"]] == [
        ("a.cjs", "commonjs", len(files["a.cjs"]), ["@scope/dep/deep", "node:fs"], ["a"]),
        ("b.mts", "esm", len(files["b.mts"]), ["./a.cjs"], ["b", "default"]),
    ]
    sizes = [file.stat().st_size for file in (workspace.root / path).iterdir()]
    assert (analysis["files"], analysis["bytes"]) == (4, sum(sizes))


@pytest.mark.parametrize(
    ("files", "named"),
    [(INDEX, "commonjs"), ({"index.js": "export {}"}, "esm"), (INDEX | {"a.mjs": ""}, "dual"), ({}, "none")],
)
def test_analyze_names_the_module_format(workspace, files, named):
    assert workspace.call("analyze", path=workspace.package(files))["format"] == named


def test_long_lists_are_cut_with_keys_first(workspace):
    files = {"a.js": "eval(code);\n" * 250, "z.js": f"send('{TOKEN}')"}
    analysis = workspace.call("analyze", path=workspace.package(files))
    assert (analysis["finding_count"], len(analysis["findings"])) == (251, 200)
    assert findings(analysis)[0] == ("z.js", 1, "embedded_key")
