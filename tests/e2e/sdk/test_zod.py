"""Zod's formats and patterns in a built JavaScript plugin: host and plugin together accept just what Zod does."""

import json
from collections.abc import Iterator
from typing import Any

import pytest

from support.harness import NODE, ROOT, Home, error, eventually, run_program
from support.listed_schemas import oddities
from support.sdk_projects import BUILD_SECONDS, ENV, lend_tools

pytestmark = [pytest.mark.xdist_group("sdk-js"), pytest.mark.timeout(BUILD_SECONDS)]

UUID = "123e4567-e89b-{}2d3-a456-426614174000"
# A schema, a value that Zod accepts, and one that it refuses.
CASES: list[tuple[str, object, object]] = [
    ("z.email()", "o'neil+a@example.com", "a..b@example.com"),
    *(
        (f"z.email({{ pattern: z.regexes.{name} }})", "a@example.com", "a b@")
        for name in ("html5Email", "rfc5322Email", "unicodeEmail")
    ),
    ("z.url()", "https://de.wikipedia.org/wiki/Köln", "wiki/Köln"),
    ("z.httpUrl()", "https://köln.de/a b", "ftp://example.com"),
    ("z.hostname()", "example.com.", "-example.com"),
    ("z.string().regex(z.regexes.domain)", "example.com", "example"),
    ("z.emoji()", "👩🏽‍🚀🇩🇪", "12"),
    ("z.guid()", UUID.format(0), "123"),
    ("z.uuid()", UUID.format(1), UUID.format(0)),
    *((f"z.uuidv{version}()", UUID.format(version), UUID.format(1)) for version in (4, 6, 7)),
    ("z.nanoid()", "V1StGXR8_Z5jdHi6B-myT", "short"),
    ("z.cuid()", "cjld2cjxh0000qzrmn831i7rn", "x"),
    ("z.cuid2()", "tz4a98xxat96iws9zmbrgj3a", "A"),
    ("z.ulid()", "01ARZ3NDEKTSV4RRFFQ69G5FAV", "01"),
    ("z.xid()", "9m4e2mr0ui3e8a215n4g", "z"),
    ("z.ksuid()", "0ujtsYcgvSTl8PAuAdqWYSMnLOv", "0"),
    ("z.ipv4()", "192.0.2.1", "192.0.2.256"),
    ("z.ipv6()", "2001:db8::1", "2001:db8:::1"),
    ("z.ipv6()", "::ffff:192.0.2.1", "::ffff:192.0.2.256"),
    ("z.cidrv4()", "192.0.2.0/24", "192.0.2.0/33"),
    ("z.cidrv6()", "2001:db8::/32", "2001:db8::/129"),
    ("z.cidrv6()", "::ffff:192.0.2.0/120", "::ffff:192.0.2.0"),
    ("z.mac()", "00:1A:2B:3C:4D:5E", "00:1a:2B:3C:4D:5E"),
    ("z.base64()", "aGk=", "aGk"),
    ("z.base64url()", "_-8", "aGk="),
    ("z.hex()", "c0FFee", "g"),
    ('z.hash("md5")', "0" * 32, "0"),
    ('z.hash("sha512", { enc: "base64" })', "A" * 86 + "==", "A"),
    ("z.jwt()", "eyJhbGciOiJIUzI1NiJ9.e30.c2ln", "a.b.c"),
    ("z.e164()", "+442079460000", "02079460000"),
    ("z.creditCard()", "4111 1111 1111 1111", "4111 1111 1111 1112"),
    ("z.currencyCode()", "EUR", "EU"),
    ("z.iban()", "DE89370400440532013000", "DE00370400440532013000"),
    ("z.iso.date()", "2024-02-29", "2023-02-29"),
    ("z.iso.time()", "09:30", "24:00"),
    ("z.iso.datetime()", "2024-02-29T09:30:00Z", "2024-02-29T09:30:00"),
    ("z.iso.datetime({ local: true, offset: true })", "2024-02-29T09:30", "2024-02-29"),
    ("z.iso.duration()", "P1DT0,5S", "P1W1D"),
    ("z.string().regex(z.regexes.extendedDuration)", "-P1W1D", "P"),
    ("z.string().lowercase()", "köln", "Köln"),
    ("z.string().uppercase()", "KÖLN", "Köln"),
    ('z.string().startsWith("<a").includes("-").endsWith(">")', "<a-\n>", "<a>"),
    ('z.string().includes("b", { position: 1 })', "a\nab", "ba"),
    ('z.stringFormat("slug", /^(?!-)[a-z-]+$/)', "a-b", "-a"),
    ('z.templateLiteral(["id-", z.hostname()])', "id-example.com", "id--"),
    (r"z.string().regex(/^[\w-.]+$/)", "a-b.c", "a b"),
    (r"z.string().regex(/^(.)\1$/)", "aa", "ab"),
    (r"z.string().regex(/^\S.{0,4095}$/)", "a" * 4096, " a"),
    (r"z.string().regex(/^a\S{0,4990}$/)", "a" * 4991, "a b"),
    (r"z.string().regex(/^a\w{0,6990}$/)", "a" * 6991, "a b"),
    (r"z.string().regex(/^a\w{0,29000}$/)", "a" * 29001, "a b"),
    (r"z.string().regex(/^[a-f]+$/i).optional()", "ABC", "G"),
    (r"z.string().regex(/^a.b$/s)", "a\nb", "ab"),
    (r"z.string().regex(/^\p{Lu}[\p{L}-]*\P{L}$/u)", "Köln-Süd!", "köln!"),
    (r"z.string().regex(/^\p{Script=Greek}{1,500}$/u)", "αβγ", "abc"),
    (r'z.string().regex(new RegExp("^\\p{Lu}[\\p{L}-]*\\P{L}$", "u"))', "Köln-Süd!", "köln!"),
    ("z.xor([z.hostname(), z.email()])", "a@example.com", "a b"),
    ("z.xor([z.url(), z.email()])", "a@example.com", "a b"),
    ("z.xor([z.hostname(), z.ipv4()])", "example.com", "192.0.2.1"),
    ("z.record(z.hostname(), z.int())", {"example.com": 1}, {"a b": 1}),
    ("z.looseRecord(z.hostname(), z.int())", {"example.com": 1, "a b": "free"}, {"example.com": "one"}),
]

MAIN = """import {{ Plugin }} from "@toolyard/sdk";
import * as z from "zod";

const plugin = new Plugin();
export default plugin;

for (const [index, value] of [{schemas}].entries()) {{
  const schema = z.object({{ value }});
  plugin.registerTool(`echo${{index}}`, {{ inputSchema: schema, outputSchema: schema }}, (given) => given);
}}
"""
SCHEMAS = ", ".join(schema for schema, _, _ in CASES)


@pytest.fixture(scope="module")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Any]:
    folder = tmp_path_factory.mktemp("zod")
    home, project = Home(folder / "home"), folder / "formats"
    home.run("new", project, "--lang", "js", env=ENV)
    lend_tools(project, "js", tmp_path_factory)
    (project / "main.js").write_text(MAIN.format(schemas=SCHEMAS))
    home.run("build", project, env=ENV)
    started = home.configure('[plugins.formats]\nprefix = ""').stdio("--only", "formats")
    eventually(lambda: "echo0" in started.tools())
    yield started
    home.close()


def test_the_cases_are_zods_own_verdicts_and_cover_its_formats() -> None:
    script = f"""import * as z from "zod";
        const [schemas, cases] = [[{SCHEMAS}], {json.dumps(CASES)}];
        const wrong = cases.filter(([, good, bad], at) => {{
          return !schemas[at].safeParse(good).success || schemas[at].safeParse(bad).success;
        }});
        const isFormat = (name) => {{ try {{ return z[name]() instanceof z.ZodStringFormat; }} catch {{}} }};
        const formats = Object.keys(z).filter((name) => /^[a-z]/.test(name) && !/Async$/.test(name) && isFormat(name));
        console.log(JSON.stringify({{ wrong, formats }}));"""
    found = json.loads(run_program(NODE, "--input-type=module", "-e", script, cwd=ROOT).stdout)
    assert found["wrong"] == []
    assert len(found["formats"]) > 25 and [name for name in found["formats"] if f"z.{name}(" not in SCHEMAS] == []


def test_no_tool_is_withheld(server: Any) -> None:
    tools = server.tools()
    assert len(tools) == len(CASES) and oddities(tools) == []


def test_the_largest_patterns_that_the_sdk_lists_are_compiled(server: Any) -> None:
    listed = {tool["inputSchema"]["properties"]["value"].get("pattern") for tool in server.tools().values()}
    assert {r"^a\S{0,4990}$", r"^a\w{0,6990}$"} <= listed


@pytest.mark.parametrize("index", range(len(CASES)), ids=[schema for schema, _, _ in CASES])
def test_a_value_is_accepted_or_refused_as_zod_has_it(server: Any, index: int) -> None:
    _, good, bad = CASES[index]
    accepted = server.call(f"echo{index}", {"value": good})
    assert accepted.get("structuredContent") == {"value": good}, accepted
    failure = error(server.call(f"echo{index}", {"value": bad}))
    assert failure["code"] == "INVALID_ARGUMENTS" and "`value" in failure["message"], failure
