"""Strings that cross the SDK's 16-byte lanes, and the 64-byte blocks in which the host skips those of 256 bytes."""

import json
import random

import pytest

from support.harness import MODERN, error, payload, request, text
from support.mcp_fixtures import stage_puppet, tool
from support.stored_journal import entry_for, salted_hash

PIECES = [
    ['"', '\\"', '":', '","', "\\u0041", "\\ud800", "\\n", "/"],
    ["\\" * run for run in (1, 2, 3, 4, 5, 15, 16, 17, 63, 64, 65)],
    [chr(code) for code in [*range(0x20), 0x7F]],
    list("\x80\xa2\xdcé\u07ff\u0800日\u2028\ud7ff\ue000\ufeff\uffff"),
    list("\U00010000😀\U0010ffff"),
]
LENGTHS = [*range(71), *range(250, 271), *range(1000, 1100), 2047, 3000, 4096, 4097]
LONG = "x" * 300
SCHEMAS = {
    "max": {"maxLength": 300},
    "min": {"minLength": 300},
    "empty": {"maxLength": 0},
    "pattern": {"pattern": "^x*$"},
    "enum": {"enum": ["", LONG + "a"]},
    "const": {"const": LONG},
    "const-empty": {"const": ""},
    "const-object": {"const": {"a": [""]}},
    "unique": {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
    "items": {"type": "array", "items": {"maxLength": 300}},
    "others": {"additionalProperties": {"maxLength": 300}},
    "not": {"not": {"minLength": 301}},
    "ref": {"$ref": "#/properties/max"},
}
MALFORMED = {
    "unknown escape": rb"\x",
    "escaped accent": "\\é".encode(),
    "short unicode escape": rb"\u12",
    "unicode escape that is not hex": rb"\u12g4",
    "lone high surrogate": rb"\ud83d",
    "lone low surrogate": rb"\ude00",
    "two high surrogates": rb"\ud83d\ud83d",
    "high surrogate and another escape": rb"\ud83d\n",
    "high surrogate and an escaped backslash": rb"\ud83d\\ude00",
    "reversed surrogates": rb"\ude00\ud83d",
    "raw NUL": b"\x00",
    "raw tab": b"\t",
    "raw 0x1f": b"\x1f",
    "escaped raw control": b"\\\x01",
    "not UTF-8": b"\xff",
}


def random_string(rng, length):
    """From nearly all plain, which leaves whole lanes and blocks with nothing to escape, to nothing plain."""
    density, kinds, made = rng.choice([0.01, 0.1, 0.5, 1]), rng.sample(PIECES, rng.randint(1, len(PIECES))), ""
    while len(made) < length:
        made += rng.choice(rng.choice(kinds)) if rng.random() < density else "x"
    return made[:length]


def encoded(name, arguments, ensure_ascii=True):
    message = request("tools/call", {"name": name, "arguments": arguments}, MODERN)
    return message, json.dumps(message, ensure_ascii=ensure_ascii).encode()


def post(server, message, body):
    return server.fetch("POST", "/mcp", body, server.headers_for(message, MODERN))


@pytest.fixture(scope="module")
def servers(module_home):
    def own_schema(name):
        needed = [name, "max"] if name == "ref" else [name]
        return {"type": "object", "properties": {key: SCHEMAS[key] for key in needed}}

    tools = [tool(name, own_schema(name)) for name in SCHEMAS]
    stage_puppet(module_home.drop("echo"), [*tools, tool("any"), tool("keep", annotations={})])
    return {
        "stdio": module_home.stdio("--only", "echo,puppet"),
        "http": module_home.http("--only", "echo,puppet", "--no-auth"),
    }


@pytest.fixture(params=["stdio", "http"])
def transport(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["ascii", "utf8"])
def ensure_ascii(request):
    return request.param


@pytest.fixture
def call(servers, transport, ensure_ascii):
    server = servers[transport]

    def call(name, arguments):
        message, body = encoded(name, arguments, ensure_ascii)
        if transport == "http":
            return post(server, message, body).json()["result"]
        server.send(body + b"\n")
        return server.answer_to(message)["result"]

    return call


def test_echo_returns_random_strings_exactly(call, transport, ensure_ascii):
    rng = random.Random(f"{transport} {ensure_ascii}")
    for length in LENGTHS * 5:
        sent = random_string(rng, length)
        assert text(call("echo-echo", {"text": sent})) == sent


def test_echo_returns_every_control_character_from_every_place_in_a_lane(call):
    for character in [*PIECES[2], '"', "\\"]:
        sent = ("x" * 16 + character) * 64
        assert text(call("echo-echo", {"text": sent})) == sent


def test_backslashes_at_the_end_of_a_block_do_not_move_the_end_of_the_string(call):
    for plain in range(312, 322):
        for tail in ["\\", "\\\\", '\\"', '"', "😀"]:
            sent = {"a": "x" * plain + tail, "b": tail + LONG}
            assert payload(call("puppet-any", sent)) == sent


def test_several_long_strings_and_long_names_keep_their_places(call):
    rng = random.Random(1)
    for _ in range(20):
        a, b, c, d = (random_string(rng, rng.choice([3, 255, 256, 1000])) for _ in range(4))
        sent = {"list": [a, "", b, {c: d}], d: a}
        assert payload(call("puppet-any", sent)) == sent


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        pytest.param("max", LONG, LONG + "x", id="maxLength"),
        pytest.param("max", '😀"\\' * 100, '😀"\\' * 100 + "x", id="maxLength in characters"),
        pytest.param("empty", "", LONG, id="maxLength of 0"),
        pytest.param("min", LONG, LONG[1:], id="minLength"),
        pytest.param("min", "é" * 300, "é" * 299, id="minLength in characters"),
        pytest.param("pattern", LONG, LONG + "y" + LONG, id="pattern"),
        pytest.param("enum", LONG + "a", LONG + "b", id="enum"),
        pytest.param("const", LONG, LONG + "x", id="const"),
        pytest.param("const-empty", "", LONG, id="const that is empty"),
        pytest.param("const-object", {"a": [""]}, {"a": [LONG]}, id="const that is an object"),
        pytest.param("unique", [LONG + "a", LONG + "b", ""], [LONG, "a", LONG], id="uniqueItems"),
        pytest.param("items", ["a", LONG], ["a", LONG + "x"], id="under items"),
        pytest.param("others", {"a": LONG}, {"a": LONG + "x"}, id="under additionalProperties"),
        pytest.param("not", LONG, LONG + "x", id="under not"),
        pytest.param("ref", LONG, LONG + "x", id="behind $ref"),
    ],
)
def test_a_schema_sees_the_whole_of_a_long_string(call, name, good, bad):
    assert payload(call(f"puppet-{name}", {name: good})) == {name: good}
    assert error(call(f"puppet-{name}", {name: bad}))["code"] == "INVALID_ARGUMENTS"


@pytest.mark.parametrize("fault", MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_long_string_is_refused_as_a_short_one_is(servers, fault):
    def refusal(before, after):
        message, body = encoded("echo-echo", {"text": "x" * before + "@" + "x" * after})
        response = post(servers["http"], message, body.replace(b"@", fault))
        answer = response.json()
        return response.status, (answer.get("error") or error(answer["result"]))["code"]

    short = refusal(1, 1)
    assert short[1] in (-32700, -32602, "INVALID_ARGUMENTS")
    for before in [0, *range(52, 66), *range(308, 322), 3000]:
        for after in [300] if before < 256 else [0, 300]:
            assert refusal(before, after) == short, (before, after)


@pytest.mark.parametrize("length", [255, 256, 5000])
def test_the_hash_of_a_write_covers_the_whole_of_its_strings(module_home, call, length):
    arguments = {"text": random_string(random.Random(length), length), "more": [LONG]}
    result = call("puppet-keep", arguments)
    assert payload(result) == arguments
    assert entry_for(module_home, result)["hash"] == salted_hash(arguments, result)
