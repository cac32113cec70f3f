"""Published packages, and TypeScript source trees, behave the same before and after `minify`."""

import json
import shutil
import tarfile
from dataclasses import dataclass, field

import pytest

from support.harness import NODE, ROOT
from support.protected_packages import FIXTURES, Buyer, compile_with_tsc, differences, pinned, run, tree, write


@dataclass
class Package:
    # Modules to compare besides its main one.
    modules: list = field(default_factory=list)
    # The arguments and input of its command.
    command: tuple = ()
    # What its seller has to tell `plan`.
    options: dict = field(default_factory=dict)


SAMPLE = {
    # A thousand CommonJS files, and a UMD bundle.
    "lodash": Package(["fp.js", "core.js", "chunk.js", "debounce.js", "lodash.min.js"]),
    # CommonJS classes that require each other.
    "semver": Package(["classes/index.js", "functions/satisfies.js"], (["-r", "^1.2", "1.10.0", "2.0.0", "1.2.3"], "")),
    # Both formats, nested package.json files, and its TypeScript source.
    "zod": Package(["v3", "mini", "v4/core", "locales"]),
    # An ES wrapper around CommonJS.
    "commander": Package(),
    # UMD beside ESM, and a command with no extension.
    "acorn": Package([], (["--ecma2022", "--compact"], "a?.b ?? 1")),
    # tsc's CommonJS, with a build for browsers.
    "yaml": Package(["util"], (["--json"], "a: [1, é]")),
    # Dependencies, JSON modules, and code made at run time.
    "ajv": Package(["dist/2020.js", "dist/jtd.js"]),
    # A minified ES module, and a command.
    "marked": Package([], (["--gfm", "-s", "# Té ~~x~~"], "")),
    # Minified UMD, and no `files`.
    "dayjs": Package(["plugin/utc.js", "locale/ja.js"]),
    # Many small ES modules behind conditions.
    "uuid": Package([], (["v5", "example.com", "DNS"], "")),
    # Packages within a package, which import it by name.
    "preact": Package(["hooks", "compat", "jsx-runtime"]),
    # Extglobs in `files`, three builds, and its source.
    "rxjs": Package(["operators", "testing", "ajax", "webSocket"]),
    # Worker threads, and a test fixture that is broken on purpose.
    "pino": Package(["browser.js"], options={"exclude": ["test/fixtures/syntax-error-esm.mjs"]}),
}
WIDE = {
    # CommonJS that mixes prototypes, with many dependencies.
    "express": Package(),
    # Only ESM, with `#imports` and getters.
    "chalk": Package(),
    # Babel's CommonJS, AMD, and a compiler that writes code.
    "handlebars": Package(["runtime.js"], (["-i", "{{a}}", "-N", "tea"], "")),
    # Bundles for both formats, and an .mjs command.
    "js-yaml": Package([], ([], "a: [1, é]")),
    # Each module in both formats, behind wildcard exports.
    "graphql": Package(["language", "utilities"]),
    # Very large files, chosen by NODE_ENV.
    "react-dom": Package(["server", "client"]),
    # Optional dependencies that it requires inside `try`.
    "ws": Package(),
    # Five thousand files, and hundreds of exports.
    "date-fns": Package(["fp", "addDays"]),
    # Symbols, generated validators, and all of its tests.
    "fastify": Package(),
    # WebAssembly inside a script, and private fields.
    "undici": Package(),
    # Bundled plugins that it loads on demand.
    "prettier": Package(["standalone"], (["--parser", "yaml"], "a:   [1,é]")),
    # One script of nine megabytes, which reads declarations beside it.
    "typescript": Package([], (["--version"], "")),
    # Hundreds of rules that it requires lazily.
    "eslint": Package(["universal"], (["--no-config-lookup", "--stdin", "--rule", "semi: 1", "-f", "stylish"], "a")),
    # Proxies, and builds that are minified already.
    "mobx": Package(),
    # Locales that it requires by a computed name.
    "moment": Package(),
    # Tables in JSON, and in strings of awkward characters.
    "iconv-lite": Package(),
    # Emscripten's output, beside a .wasm file.
    "sql.js": Package(),
    # Encoders that it writes at run time.
    "protobufjs": Package(["minimal.js"]),
    # Re-exports of its dependencies, and builds for browsers.
    "vue": Package(["server-renderer"]),
    # Classes that register themselves to break cycles.
    "postcss": Package(["lib/parser"]),
    # ES modules that read locales from disk, and negations in `files`.
    "yargs": Package(["helpers"]),
    # Web Crypto, errors named after their classes, and globs in `files`.
    "jose": Package(["errors"]),
    # Sloppy ES5 that builds functions from text.
    "bluebird": Package(),
    # Thousands of polyfills that probe the engine, and an install script.
    "core-js-pure": Package(),
    # Two hundred grammars of regular expressions.
    "highlight.js": Package(["lib/core"]),
    # A pool of worker threads, and its TypeScript source.
    "piscina": Package(),
    # Large ES modules of arithmetic, with shaders and add-ons.
    "three": Package(),
    # Dialects that it loads lazily, with a nested .gitignore.
    "knex": Package(),
}


def parameters(sample, wide):
    return [*sample, *(pytest.param(name, marks=pytest.mark.wide) for name in wide)]


def project_with(folder, installed, name):
    """A project that has all of `installed` but `name`, and the place for that."""
    buyer = Buyer(folder)
    for path in [*installed.glob("[!.@]*"), *installed.glob("@*/*")]:
        if (link := buyer.project / "node_modules" / path.relative_to(installed)) != buyer.installed(name):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
    return buyer


def deliver(output, buyer, name):
    """Unpacks what `npm pack` makes of the output, which must be all of it."""
    tarball = buyer.project / buyer.run("npm", "pack", "--silent", output).stdout.strip()
    with tarfile.open(tarball) as archive:
        write(
            buyer.installed(name), {file.name.partition("/")[2]: archive.extractfile(file).read() for file in archive}
        )
    assert tree(buyer.installed(name)).keys() == tree(output).keys()


def compare(buyers, name, modules):
    tour = [NODE, FIXTURES / "tour.js", name, name, *(f"{name}/{module}" for module in modules)]
    before, after = (json.loads(buyer.run(*tour).stdout.splitlines()[-1]) for buyer in buyers)
    if name == "pdf-lib":
        # Node cannot find tsc's `export { default as A }` in CommonJS, and can find protect's.
        for extra in after[f"import {name}"]["members"].keys() - before[f"import {name}"]["members"].keys():
            assert extra in before[f"require {name}"]["members"]
            del after[f"import {name}"]["members"][extra]
    found = list(differences(before, after))
    assert not found, "\n".join([f"{len(found)} differences", *found[:20]])


@pytest.mark.parametrize("name", parameters(SAMPLE, WIDE))
def test_a_package_behaves_the_same_after_minify(workspace, tmp_path, name):
    package, installed = (SAMPLE[name], ROOT / "node_modules") if name in SAMPLE else (WIDE[name], pinned("published"))
    before, after = buyers = [project_with(tmp_path / side, installed, name) for side in ["before", "after"]]
    before.place(installed / name, name)
    shutil.copytree(installed / name, workspace.root / name, ignore=shutil.ignore_patterns("node_modules"))
    deliver(workspace.protect(name, **package.options), after, name)
    if (nested := installed / name / "node_modules").exists():
        (after.installed(name) / "node_modules").symlink_to(nested)
    compare(buyers, name, package.modules)

    if package.command:
        (arguments, text), printed = package.command, []
        for buyer in buyers:
            commands = json.loads((buyer.installed(name) / "package.json").read_text())["bin"]
            script = commands if isinstance(commands, str) else next(iter(commands.values()))
            printed.append(buyer.run(NODE, buyer.installed(name) / script, *arguments, input=text).stdout)
        assert printed[0] and printed[1] == printed[0]


@dataclass
class Tree:
    # Its exports, as source files.
    exports: dict
    # Its tsconfig.json's options, where the published package lacks that file or only checks types with it.
    options: dict | None = None
    type: str | None = None
    # What is not part of its build.
    leaves_out: tuple = ()


ORDERS = """
    import { Body, Controller, Inject, Injectable, Module, Post, UseGuards, UseInterceptors } from "@nestjs/common";
    import { Type } from "class-transformer";
    import { IsEnum, Min } from "class-validator";
    import { UsersService } from "src/users/users.service";
    import { OrdersGuard } from "./orders.guard";
    import { OrdersInterceptor } from "./orders.interceptor";
    import { Prices, Size } from "./prices";

    class Order { @Type() @Min(1) cups: number; @IsEnum(Size) size: Size; }
    @Injectable() class Till {
      @Inject("prices") private prices: Prices;
      total({ cups, size }: Order) { return cups + this.prices[size]; }
    }
    @Controller("orders") @UseGuards(OrdersGuard) @UseInterceptors(OrdersInterceptor) class OrdersController {
      constructor(private readonly till: Till, private readonly users: UsersService) {}
      @Post() place(@Body() order: Order) {
        return [order instanceof Order, this.till.total(order), this.users.findAll()];
      }
    }
    const prices = { provide: "prices", useValue: { large: 3 } };
    @Module({ controllers: [OrdersController], providers: [Till, UsersService, prices] }) export class OrdersModule {}
"""
PRICES = 'export enum Size { Small = "small", Large = "large" } export interface Prices { [size: string]: number }'
SAMPLE_TREES = {
    # CommonJS, with cycles, types re-exported by name, and assigned fields.
    "rxjs": Tree(
        {".": "src/index.ts", "./operators": "src/operators/index.ts", "./testing": "src/testing/index.ts"},
        {"module": "commonjs", "target": "es2018", "strict": True, "preserveConstEnums": True},
        leaves_out=("tsconfig.*.json", "Rx.global.js", "umd.ts"),
    ),
}
BUNDLED = {"module": "esnext", "moduleResolution": "bundler", "target": "es2022"}
WIDE_TREES = {
    # What Nest's generator writes, and a module whose injection and validation need decorator metadata.
    "nest": Tree({".": "src/app.module.ts"}),
    # ES modules written for a bundler, with private fields and no extensions.
    "@tanstack/query-core": Tree({".": "src/index.ts"}, BUNDLED | {"verbatimModuleSyntax": True}, "module"),
    # Every import under `baseUrl`, default classes in cycles, and enums.
    "pdf-lib": Tree(
        {".": "src/index.ts"}, {"module": "commonjs", "target": "es2017", "baseUrl": ".", "esModuleInterop": True}
    ),
    # ES modules that all import each other through one file of stars, with const enums.
    "mobx": Tree({".": "src/mobx.ts"}, BUNDLED | {"useDefineForClassFields": True}, "module"),
}


def source_tree(folder, installed, name, shape):
    if name == "nest":
        run(NODE, FIXTURES / "generate-nest.js", installed, folder)
        write(folder, {"src/orders/orders.module.ts": ORDERS, "src/orders/prices.ts": PRICES})
    else:
        shutil.copytree(installed / name / "src", folder / "src", ignore=shutil.ignore_patterns(*shape.leaves_out))
        shutil.copy(installed / name / "package.json", folder)
        write(folder, {"tsconfig.json": {"compilerOptions": shape.options}})
    published = json.loads((folder / "package.json").read_text())
    package = {key: published[key] for key in ["name", "version", "dependencies"] if key in published}
    package |= {"exports": {key: f"./{file}" for key, file in shape.exports.items()}, "files": ["src", "!*.spec.ts"]}
    write(folder, {"package.json": package | ({"type": shape.type} if shape.type else {})})


@pytest.mark.parametrize("name", parameters(SAMPLE_TREES, WIDE_TREES))
def test_a_source_tree_behaves_as_under_tsc(workspace, tmp_path, name):
    shape = (SAMPLE_TREES | WIDE_TREES)[name]
    installed = ROOT / "node_modules" if name in SAMPLE_TREES else pinned("published")
    before, after = buyers = [project_with(tmp_path / side, installed, name) for side in ["before", "after"]]
    source_tree(source := workspace.root / f"{name}-source", installed, name, shape)

    # Outside node_modules, where tsc would take it for a library. Its errors are those of missing @types.
    compile_with_tsc(built := shutil.copytree(source, before.project / "built"))
    write(built, {"package.json": (built / "package.json").read_text().replace('.ts"', '.js"')})
    before.place(built, name)

    # Protect reads the declarations of dependencies, as tsc does.
    for dependency in json.loads((source / "package.json").read_text()).get("dependencies", {}):
        shutil.copytree(installed / dependency, source / "node_modules" / dependency)
    deliver(workspace.protect(str(source)), after, name)
    compare(buyers, name, [key.removeprefix("./") for key in shape.exports if key != "."])
