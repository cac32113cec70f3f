"""The globals that the JavaScript SDK mends. The same code runs in a plugin and under Node, and must agree."""

import contextlib
import gzip
import json
import random
import zlib
from collections.abc import Iterator
from typing import Any

import pytest

from support.harness import NODE, PATIENCE, error, lasting_home, payload, run_program
from support.outside_servers import Origin
from support.sdk_projects import BUILD_SECONDS, drop_behaviours

pytestmark = [pytest.mark.xdist_group("sdk-js"), pytest.mark.timeout(BUILD_SECONDS)]

WORDS = "Grüße, 世界! " * 3000
NOISE = random.Random(1).randbytes(300_000)
SECRET = "a-secret-value"

LOCALE = {
    "normalize": r"""const text = "e\u0301 Å ﬁ ẛ̣ 한\u1100\u1161 q\u0307\u0323 𝐀 \u{2f800}";
        return [undefined, "NFD", "NFKC", "NFKD"].map((form) => text.normalize(form));""",
    "sorting": """const names = "C a b Zoë zoe Émile eve Øre ß ss _x file10 file2 Яна ёж 東京 かな 😀".split(" ");
        const settings = [[], ["en", { numeric: true }], [undefined, { sensitivity: "base" }]];
        return settings.map((each) => names.toSorted((a, b) => a.localeCompare(b, ...each)));""",
    "case": """return ["ΟΔΟΣ ΣΑΣ.".toLowerCase(), "İΣ".toLocaleLowerCase(), "ß".toLocaleUpperCase("de")];""",
    "dates": """const date = new Date("2024-02-29T15:04:05.678Z");
        const long = { weekday: "long", year: "numeric", month: "long", day: "numeric", timeZone: "UTC" };
        return [date.toLocaleString(), date.toLocaleDateString(), date.toLocaleTimeString("en-US", { hour12: false }),
            date.toLocaleDateString("en-US", long), date.toLocaleString("default", { month: "short" }),
            date.toLocaleString("en", { dateStyle: "medium", timeStyle: "long" }), new Date(NaN).toLocaleString()];""",
    "numbers": """const dollars = { style: "currency", currency: "USD" };
        return [(-1234567.8915).toLocaleString(), (1.005).toLocaleString("en-US", dollars),
            (2n ** 70n).toLocaleString(),
            (999999).toLocaleString("en", { notation: "compact" }), [1e3, null, new Date(0)].toLocaleString(),
            Float64Array.of(0.5).toLocaleString("en", { style: "percent" })];""",
    "nothing new is enumerable": """const keys = [];
        for (const value of ["", [], 1, new Date()]) for (const key in value) keys.push(key);
        return keys;""",
}

FETCH = {
    **{
        f"a body in {name}": f'return (await fetch(base + "/{name}")).text();'
        for name in ("gzip", "deflate", "raw-deflate", "twice", "empty", "unknown-coding", "odd-bytes")
    },
    "a large body that comes in pieces": """const bytes = await (await fetch(base + "/noise")).arrayBuffer();
        return [...new Uint8Array(await crypto.subtle.digest("SHA-256", bytes))];""",
    "the head of a compressed body": """const response = await fetch(base + "/gzip", { method: "HEAD" });
        return [response.body, response.headers.get("content-encoding")];""",
    "a status's text, and the URL": """const { statusText, ok, url } = await fetch(base + "/missing#part");
        return [statusText, ok, url];""",
    "clones": """const response = await fetch(base + "/moved");
        const [second, third] = [response.clone(), response.clone().clone()];
        const seen = [second.url, third.redirected, third.statusText, await second.text(), response.bodyUsed];
        seen.push((await response.blob()).type, response.bodyUsed, (await third.arrayBuffer()).byteLength);
        try { response.clone(); } catch (error) { seen.push(error.name); }
        return [...seen, await new Response(null).clone().text(), await Response.json([1]).clone().json()];""",
    "a body as a stream of text": """let text = "";
        const { body } = await fetch(base + "/gzip");
        for await (const piece of body.pipeThrough(new TextDecoderStream())) text += piece;
        return text;""",
    "a stream that is left early": """const { body } = await fetch(base + "/noise");
        for await (const _ of body) break;
        return [body.locked, (await fetch(base + "/gzip")).status];""",
    "a request's own redirect": """const request = new Request(base + "/moved", { redirect: "manual" });
        const copies = [request, request.clone(), new Request(request), new Request(request, { redirect: "follow" })];
        return Promise.all(copies.map(async (each) => [each instanceof Request, (await fetch(each)).status]));""",
    "headers about the connection": """const headers = { connection: "keep-alive", "content-length": "1" };
        return (await fetch(base, { method: "POST", body: "a", headers })).text();""",
    "the classes' tags": """const made = [new Headers(), new URL(base), new URLSearchParams(), new FormData(),
            new Blob([]), new File([], "a"), new Request(base), new Response(), new ReadableStream(),
            new AbortController().signal];
        return made.map((each) => Object.prototype.toString.call(each));""",
    "a timeout in a compressed body": """const signal = AbortSignal.timeout(1000);
        return fetch(base + "/stalled", { signal }).then((response) => response.text()).catch(({ name }) => name);""",
}


def encoded(body: bytes, coding: str) -> Any:
    return lambda handler: handler.answer(body, **{"Content-Encoding": coding, "Content-Type": "text/plain"})


def stall(handler: Any) -> None:
    handler.begin(200, {"Content-Encoding": "gzip", "Content-Length": 1_000_000})
    handler.wfile.write(gzip.compress(NOISE)[:1000])
    handler.hang()


def echo_the_key(handler: Any) -> None:
    key = handler.headers["Authorization"].encode()
    if "gzip" in handler.headers["Accept-Encoding"] or handler.path.endswith("?anyway"):
        return encoded(gzip.compress(key), "gzip")(handler)
    return handler.answer(key)


@pytest.fixture(scope="module")
def api() -> Iterator[Origin]:
    words = WORDS.encode()
    with contextlib.closing(Origin(None)) as origin:
        origin.routes |= {
            "/gzip": encoded(gzip.compress(words), "gzip"),
            "/deflate": encoded(zlib.compress(words), "deflate"),
            "/raw-deflate": encoded(zlib.compress(words, wbits=-15), "deflate"),
            "/twice": encoded(gzip.compress(zlib.compress(words)), "deflate, GZIP"),
            "/empty": encoded(b"", "gzip"),
            "/unknown-coding": encoded(words, "utf-8"),
            "/odd-bytes": lambda handler: handler.answer(b"\xef\xbb\xbfcaf\xe9"),
            "/noise": encoded(gzip.compress(NOISE), "gzip"),
            "/missing": lambda handler: handler.answer(b"", 404),
            "/moved": lambda handler: handler.answer(b"", 302, Location="/gzip"),
            "/stalled": stall,
            "/damaged": encoded(gzip.compress(words)[:-8] + bytes(8), "gzip"),
            "/brotli": encoded(b"\x06", "br"),
            "/bomb": encoded(gzip.compress(gzip.compress(bytes(65 << 20), 1)), "gzip, gzip"),
        }
        yield origin


@pytest.fixture(scope="module")
def keyed_api() -> Iterator[Origin]:
    with contextlib.closing(Origin(None)) as origin:
        origin.routes["/key"] = echo_the_key
        yield origin


@pytest.fixture(scope="module")
def server(tmp_path_factory: pytest.TempPathFactory, api: Origin, keyed_api: Origin) -> Iterator[Any]:
    with contextlib.closing(lasting_home(tmp_path_factory)) as home:
        drop_behaviours(home, "js", tmp_path_factory)
        home.configure(f"""[plugins.b]
            prefix = ""
            sql = true
            net = ["{api.url}", "{keyed_api.url}"]
            secrets.key = {{ env = "API_KEY", to = ["{keyed_api.url}"] }}""")
        yield home.stdio("--only", "b", env={"API_KEY": SECRET})


def evaluate(server: Any, origin: Origin, code: str) -> Any:
    return server.call("evaluate", {"code": f'const base = "{origin.url}"; {code}'})


@pytest.fixture(scope="module")
def under_node(api: Origin) -> Any:
    script = f"""const [base, found] = ["{api.url}", {{}}];
        for (const [name, code] of Object.entries({json.dumps(LOCALE | FETCH)})) {{
          found[name] = await eval(`(async () => {{ ${{code}} }})()`);
        }}
        console.log(JSON.stringify(found));"""
    env = {"TZ": "UTC", "LC_ALL": "en_US.UTF-8"}
    return json.loads(run_program(NODE, "--input-type=module", "-e", script, env=env, timeout=PATIENCE).stdout)


@pytest.mark.parametrize("name", LOCALE | FETCH)
def test_the_plugin_does_as_node_does(server: Any, api: Origin, under_node: Any, name: str) -> None:
    assert payload(evaluate(server, api, (LOCALE | FETCH)[name])) == under_node[name]


@pytest.mark.parametrize(
    "code, reason",
    [
        ('new Date().toLocaleString("de-DE")', "toLocaleString() does not support the locale `de-DE`"),
        ('new Date().toLocaleTimeString("en", { timeZone: "Asia/Tokyo" })', "the time zone `Asia/Tokyo`"),
        ('[1].toLocaleString("fr")', "the locale `fr`"),
        ('"z".localeCompare("ä", "sv")', "localeCompare() does not support the locale `sv`"),
        ('await (await fetch(base + "/damaged")).text()', "is not valid gzip"),
        ('await fetch(base + "/brotli")', "is compressed with `br`"),
        ('for await (const _ of (await fetch(base + "/bomb")).body);', "more than 64 MiB once decompressed"),
    ],
)
def test_what_cannot_be_done_right_fails_by_name(server: Any, api: Origin, code: str, reason: str) -> None:
    assert reason in error(evaluate(server, api, code))["message"]


@pytest.mark.parametrize(
    "headers, asked",
    [
        ({}, "gzip, deflate"),
        ({"Accept-Encoding": "br, gzip;q=0.5"}, "gzip;q=0.5"),
        ({"Accept-Encoding": "zstd"}, "identity"),
        ({"Range": "bytes=1-"}, "identity"),
    ],
)
def test_fetch_asks_only_for_what_it_can_read(server: Any, api: Origin, headers: dict[str, str], asked: str) -> None:
    assert payload(evaluate(server, api, f"return (await fetch(base, {{ headers: {json.dumps(headers)} }})).ok;"))
    assert api.seen[-1].headers["Accept-Encoding"] == asked


def test_a_compressed_answer_cannot_carry_a_secret_to_the_plugin(server: Any, keyed_api: Origin) -> None:
    echoed = payload(evaluate(server, keyed_api, 'return (await fetch(base + "/key")).text();'))
    assert echoed == f"Bearer {'*' * len(SECRET)}"
    refused = error(evaluate(server, keyed_api, 'return (await fetch(base + "/key?anyway")).text();'))
    assert "compressed its answer unasked" in refused["message"]


def test_compressed_bodies_hold_nothing_once_they_are_read_or_left(server: Any, api: Origin) -> None:
    code = """let length = 0;
        for (let count = 0; count < 300; count++) {
          const response = await fetch(base + "/gzip");
          if (count % 2) length += (await response.clone().text()).length;
        }
        return length;"""
    assert payload(evaluate(server, api, code)) == 150 * len(WORDS)


def test_a_property_works_in_a_literal(server: Any) -> None:
    assert [payload(server.call("is_word", {"text": text})) for text in ("Köln", "K1")] == [True, False]
