"""Small inputs that ask a host for much memory or time."""

import random

import wasmtime

from support.harness import ROOT

SLOW_PATTERN = "a[ab]{3000}c"
ENDLESS_NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"
TEN_NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 10)"


def tool_with_pattern(name, pattern):
    """A definition for `puppet`'s `config.tools`."""
    schema = {"type": "object", "properties": {"text": {"type": "string", "pattern": pattern}}}
    return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": True}}


def near_misses(length):
    """Text in which every other letter starts a match of `SLOW_PATTERN` that never ends."""
    letters = bytes(b"ab"[byte % 2] for byte in range(256))
    return random.Random(1).randbytes(length).translate(letters).decode()


def padding(size):
    """A step of `puppet` that only makes its request large."""
    return {"try": {"fail": ["PADDING", "x" * size]}}


def repeated(letter, count):
    """A SQL expression for a long string."""
    return f"printf('%.*c', {count}, '{letter}')"


# A plain search compares 4 MB at each of 4 million places.
HUGE_INSTR = f"instr({repeated('a', 8_000_000)} || 'b', {repeated('a', 4_000_000)} || 'b')"


def holding_sql(megabytes, numbers=ENDLESS_NUMBERS):
    """A count of `numbers` during which SQLite keeps that much memory, in constants of 10 MB."""
    constants = (f"CAST(zeroblob({10_000_000 + index}) AS TEXT)" for index in range(megabytes // 10))
    return f"{numbers} SELECT count(*) FROM n WHERE " + " AND ".join(f"i <> {each}" for each in constants)


def _component_with(instructions):
    """The `greedy` plugin, with one more function, which passes 1,000 values through `instructions`."""
    values, first = "i32 " * 1000, '(func (export "list")'
    load = " ".join(f"local.get {index}" for index in range(1000))
    wide = f"""
        (type $wide (func (param {values}) (result {values})))
        (func $wide (export "wide") (type $wide) {load} {instructions})
    """
    return bytes(wasmtime.wat2wasm((ROOT / "tests/components/greedy.wat").read_text().replace(first, wide + first)))


def large_to_compile(blocks=500):
    """The compiler's memory grows with the square of `blocks`, and is about 1 GB for 500."""
    return _component_with("block (type $wide) end " * blocks)


def slow_to_compile():
    """It takes seconds, and a few hundred megabytes."""
    return _component_with("call $wide " * 400)
