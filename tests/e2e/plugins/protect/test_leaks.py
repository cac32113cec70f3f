"""What never reaches the output, and what a package that cannot be protected leaves behind."""

import base64
import json

import pytest

from support.protected_packages import INDEX, tree

# Made up, and in pieces so that no scanner takes this file for a leak.
PEM = "-----BEGIN RSA PRIVATE " + "KEY-----\n" + "Tulip0" * 10 + "\n"
MAP = json.dumps({"version": 3, "sources": ["index.ts"], "sourcesContent": ["saffron"], "mappings": "AAAA"})
INLINE = "sourceMappingURL=data:application/json;base64," + base64.b64encode(MAP.encode()).decode()
NAMES = ["node_modules/x/index.js", ".git/config", ".env", ".env.production", "prod.env", ".ENV", ".npmrc", "id_rsa"]
NAMES += ["tls.key", "cert.p12", "index.js.map", "index.mjs.map", "index.d.ts.map", "index.js.bak", "App.vue"]
NEVER = dict.fromkeys(NAMES, "saffron") | {"tls.pem": PEM, "account.json": {"private_key": PEM}, "bundle.map": MAP}


@pytest.mark.parametrize("listed", [False, True], ids=["by default", "even if listed"])
def test_secrets_history_dependencies_and_maps_never_ship(workspace, listed):
    never = NEVER | {f"lib/{name}": contents for name, contents in NEVER.items()}
    harmless = {"lib/cert.pem": "-----BEGIN CERTIFICATE-----\n" + "Tulip0" * 10, "lib/env.js": "", "lib/level.map": "#"}
    path = workspace.package(INDEX | never | harmless, **{"files": ["index.js", "lib", *never]} if listed else {})
    assert set(tree(workspace.protect(path))) == {"package.json", *INDEX, *harmless}


@pytest.mark.parametrize(
    ("file", "contents"),
    [
        ("a.js", f"exports.a = 1;\n//# {INLINE}"),
        ("a.js", f"exports.a = 1;\n/*! Copyright */\n/*# {INLINE} */"),
        ("a.d.ts", f"export const a: 1;\n//# {INLINE}"),
        ("a.css", f"a {{}}\n/*# {INLINE} */"),
    ],
    ids=["script", "script with a notice", "declaration", "stylesheet"],
)
def test_an_inline_map_is_removed(workspace, file, contents):
    assert "sourceMappingURL" not in (workspace.protect(workspace.package({file: contents})) / file).read_text()


def test_comments_types_and_local_names_go_and_licence_notices_stay(workspace):
    notices = ["/*! Bulb 1.0 */", "/** @license MIT */", "// Copyright Tulip", "// SPDX-License-Identifier: MIT"]
    notices += ["//! Tulip", "/* @preserve this */"]
    code = """
        interface SaffronType { n: number }
        /** Saffron doc. */
        function saffronHelper(saffronParameter: SaffronType) { // saffron line
          for (let saffronLocal = 0; saffronLocal < 3; saffronLocal++) console.log(saffronParameter, saffronLocal);
        }
        export class Pot { #saffronField = 1; stir(): void { saffronHelper({ n: this.#saffronField++ }); } }
    """
    output = tree(workspace.protect(workspace.package({"index.ts": "\n".join([*notices, code])})))
    assert b"saffron" not in b"".join(output.values()).lower()
    assert all(notice in output["index.js"].decode() for notice in notices)


@pytest.mark.parametrize(
    ("fields", "ignores", "shipped"),
    [
        ({}, {}, "dist/a.js dist/a.test.js src/a.js"),
        ({"files": ["dist"]}, {}, "dist/a.js dist/a.test.js"),
        ({"files": ["dist/", "!*.test.js"]}, {}, "dist/a.js"),
        ({"files": []}, {}, "dist/a.js"),
        ({}, {".npmignore": "\ufeffsrc/\r\n# tests\r\n*.test.js\r\n"}, "dist/a.js"),
        ({}, {".gitignore": "dist\nsrc"}, "dist/a.js dist/a.test.js"),
        ({}, {".gitignore": "src", ".npmignore": ""}, "dist/a.js dist/a.test.js src/a.js"),
    ],
)
def test_files_and_ignore_files_choose_what_ships(workspace, fields, ignores, shipped):
    files = dict.fromkeys(["dist/a.js", "dist/a.test.js", "src/a.js", "README.md", "LICENSE", ".eslintrc"], "")
    output = workspace.protect(workspace.package(files | ignores, main="dist/a.js", **fields))
    assert set(tree(output)) == {"package.json", "README.md", "LICENSE", *shipped.split()}


@pytest.mark.parametrize(
    ("file", "contents", "code", "said"),
    [
        ("z.js", "let a;\nlet b = ;", "SYNTAX_ERROR", "z.js:2:9:"),
        ("é/z.ts", "\ufeff\r\nlet é: string = '😀' + ;", "SYNTAX_ERROR", "é/z.ts:2:23:"),
        ("z.tsx", "\nexport const a = <a b=></a>;", "SYNTAX_ERROR", "z.tsx:2:22:"),
        ("z.js", "let a;\nlet a;", "SYNTAX_ERROR", "z.js:2:5:"),
        ("z.ts", "let a;\nlet a;\nexport { a };", "SYNTAX_ERROR", "z.ts:2:5:"),
        ("package.json", '{"name": "bulb",\n}', "SYNTAX_ERROR", "package.json:2:1:"),
        ("z.js", f"\nexports.key = `{PEM}`", "PRIVATE_KEY", "z.js:2"),
        ("z.ts", "\nexport class A { accessor a = 1 }", "UNSUPPORTED", "z.ts:2"),
        ("z.ts", "\n@sealed export class A {}", "UNSUPPORTED", "z.ts:2"),
        ("package.json", {"main": "dist/index.js"}, "MISSING_ENTRY_POINT", "dist/index.js"),
    ],
)
def test_a_package_that_cannot_be_protected_says_where_and_leaves_no_output(workspace, file, contents, code, said):
    path, before = workspace.package(INDEX | {file: contents}), workspace.outputs()
    if code in ["PRIVATE_KEY", "MISSING_ENTRY_POINT"] or file == "package.json":
        refusal = workspace.refusal("plan", path=path)
    else:
        refusal = workspace.refusal("apply", plan_id=workspace.plan_id(path), approved=True)
    assert refusal["code"] == code and said in refusal["message"] and "Tulip0" not in refusal["message"]
    assert workspace.outputs() == before


def test_a_name_that_only_starts_like_a_licence_or_readme_does_not_get_past_files(workspace):
    private = dict.fromkeys(["license-keys.json", "license-server.ts", "readme_generator.py", "notices.csv"], "1")
    output = workspace.protect(workspace.package(INDEX | private | {"LICENSE.md": ""}, files=["index.js"]))
    assert set(tree(output)) == {"package.json", "index.js", "LICENSE.md"}


def test_a_coverage_report_does_not_ship_since_it_quotes_the_source(workspace):
    reports = {f"coverage/{name}": INDEX["index.js"] for name in ["index.js.html", "lcov-report/index.js.html"]}
    assert set(tree(workspace.protect(workspace.package(INDEX | reports)))) == {"package.json", "index.js"}
