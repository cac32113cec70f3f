"""Upsets in which one plugin or caller asks for too much. Each is bounded, and checks that it was held back."""

import contextlib
import functools
import json
import random
import time

from capped_home import OPEN_FILES
from upsets import assert_serving, edit_the_config, new_key, revoke_a_key

from support import costly_inputs
from support.bounded_hosts import HANG_SECONDS, promptly
from support.engine_homes import SqliteDatabase
from support.harness import MODERN, error, eventually, payload, request
from support.mcp_fixtures import steps
from support.mcp_wire import EVERY_LIST, Client, Exchange
from support.process_usage import resident_mib
from support.sandboxed import announced, cancel, code, read, said, start, write

FOREVER = {"sleep": 600_000}


@contextlib.contextmanager
def stranger(soak):
    """A client with a key of its own. Afterwards it hangs up on its calls, and the key is revoked."""
    key = new_key(soak.home)
    eventually(lambda: soak.http.post("tools/list", token=key.token).status == 200)
    client = Client(soak.http, token=key.token)
    client.name = key.name
    try:
        yield client
    finally:
        for exchange in client.exchanges:
            with contextlib.suppress(OSError):
                exchange.hang_up()
        soak.home.run("key", "revoke", key.name)


def read_a_named_pipe(soak):
    """More often than there are threads for blocking work."""
    for _ in range(544):
        result = promptly(lambda: read(soak.http, {"read": "/files/pipe"}, plugin="hog", token=soak.operator.token))
        assert code(result) == "PERMISSION_DENIED" and "regular file" in error(result)["message"], result
    soak.ledger.count("Upsets", "floods of pipe reads")


def hog_descriptors(soak):
    """Keys and config edits must go on working while a plugin has all the files that it can get."""
    with stranger(soak) as client:
        for _ in range(OPEN_FILES // 200 + 1):
            client.send(announced("hog-write", {"hold": ["/files/plain", 200]}, FOREVER))
            if "result" in (heard := promptly(client.receive)):
                break
        assert "result" in heard and code(heard["result"]) == "BUSY", heard
        assert_serving(soak)
        edit_the_config(soak)
        revoke_a_key(soak)
    opening = {"read": "/files/plain"}
    eventually(lambda: not read(soak.http, opening, plugin="hog", token=soak.operator.token).get("isError"))
    soak.ledger.count("Upsets", "descriptors hogged")


@functools.cache
def large_row_and_readers(soak):
    fields = {"title": "large", "body": "x" * 3_000_000}
    row = payload(soak.http.call("create_posts", {"fields": fields}, token=soak.operator.token))
    return row, [new_key(soak.home) for _ in range(120)]


def read_a_large_row_with_many_keys(soak):
    row, readers = large_row_and_readers(soak)
    for key in readers:
        is_right = payload(soak.http.call("get_posts", {"id": row["id"]}, token=key.token)) == row
        assert is_right, f"{key.name} got another row"
    assert (mib := resident_mib(soak.http.process)) * 2**20 < 500_000_000, f"the idle host has {mib:.0f} MiB"
    soak.ledger.count("Upsets", "large rows read by 120 keys")


def send_large_calls_that_wait(soak):
    call = request("tools/call", steps(costly_inputs.padding(4 << 20), {"text": 1}, tool="narrow-read"), MODERN)
    line, ids = json.dumps(call | {"id": "ID"}).encode() + b"\n", [f"large-{index}" for index in range(400)]
    with soak.stdio_lock:
        running = start(soak.stdio, "narrow-read", FOREVER)
        for each in ids:
            promptly(functools.partial(soak.stdio.send, line.replace(b"ID", each.encode(), 1)))
        small = soak.stdio.call("echo-echo", {"text": "small"})
        cancel(soak.stdio, running)
        answers = [soak.stdio.answer_to({"id": each}) for each in ids]
    assert said(small) == "small"
    served = [answer["result"] for answer in answers if "result" in answer]
    assert 0 < len(served) <= 64 // 4 + 1, f"{len(served)} calls of 4 MiB were taken in"
    assert all(said(result) == "x" for result in served)
    assert all("busy" in answer["error"]["message"] for answer in answers if "result" not in answer)
    soak.ledger.count("Upsets", "bursts of large stdio calls")


def check_a_slow_pattern(soak):
    call = {"name": "hog-match", "arguments": {"text": costly_inputs.near_misses(300_000)}}
    with stranger(soak) as client:
        in_flight = [client.start("tools/call", call) for _ in range(2)]
        for _ in range(5):
            time.sleep(0.1)
            assert_serving(soak)
        assert [code(client.answer_to(sent)["result"]) for sent in in_flight] == ["INVALID_ARGUMENTS"] * 2
    soak.ledger.count("Upsets", "slow patterns checked")


def search_a_huge_string(soak):
    update = {"sql": f"UPDATE places SET place = {costly_inputs.HUGE_INSTR} RETURNING place"}
    result = promptly(lambda: write(soak.http, update, plugin="hog", token=soak.operator.token))
    assert payload(result) == [{"place": 4_000_001}]
    promptly(lambda: SqliteDatabase(soak.home.path / "data/hog.db").execute("UPDATE places SET place = 0"))
    soak.ledger.count("Upsets", "huge strings searched")


def hog_sqlites_memory(soak):
    statement = {"sql": costly_inputs.holding_sql(400, costly_inputs.TEN_NUMBERS)}
    with stranger(soak) as client:
        in_flight = [client.start("tools/call", steps(statement, tool="hog-read")) for _ in range(4)]
        assert_serving(soak)
        codes = {code(client.answer_to(sent)["result"]) for sent in in_flight}
        assert codes <= {"MEMORY_LIMIT", "BUSY"}, codes
    soak.ledger.count("Upsets", "SQLite's memory hogged")


def drop_a_file_that_is_costly_to_compile(soak):
    def refusals():
        return [server.log.count("limits.compile_memory") for server in soak.hosts.values()]

    before, path = refusals(), soak.home.path / "plugins/costly.wasm"
    (staged := soak.home.path / "staged.wasm").write_bytes(costly_inputs.large_to_compile(random.randrange(500, 520)))
    staged.replace(path)
    assert_serving(soak)
    eventually(lambda: all(now > then for now, then in zip(refusals(), before, strict=True)), 3 * HANG_SECONDS)
    path.unlink()
    soak.ledger.count("Upsets", "costly files refused")


def flood_with_listen_streams(soak):
    message = request("subscriptions/listen", {"notifications": EVERY_LIST}, MODERN)
    with stranger(soak) as client, contextlib.ExitStack() as streams:
        for _ in range(OPEN_FILES // 2 * 2 // 3 + 2):
            exchange = Exchange(soak.http, "POST", message, client.headers(message))
            streams.callback(exchange.connection.close)
            if (status := streams.enter_context(exchange.response).status) != 200:
                break
        assert status == 429, f"the last stream got {status}"
        assert_serving(soak)
    soak.ledger.count("Upsets", "floods of listen streams")


def flood_with_refused_calls(soak):
    batch, began = [request("tools/call", {"name": "\x01" * 128}) for _ in range(100)], time.monotonic()
    with stranger(soak) as client:
        for _ in range(30):
            answers = soak.http.fetch("POST", "/mcp", batch, token=client.token).json()
            assert len(answers) == len(batch) and all("error" in answer for answer in answers)
            assert soak.http.fetch("POST", "/mcp", batch).status in (401, 429)
    # Its write also puts the flood's entries on disk.
    assert_serving(soak)
    journaled = len(soak.home.entries("--caller", client.name, "--outcome", "refused"))
    assert journaled <= 501 + (time.monotonic() - began) / 10, f"{journaled} refusals were journaled in full"
    soak.ledger.count("Upsets", "floods of refused calls")


ALL = [
    read_a_named_pipe,
    hog_descriptors,
    read_a_large_row_with_many_keys,
    send_large_calls_that_wait,
    check_a_slow_pattern,
    search_a_huge_string,
    hog_sqlites_memory,
    drop_a_file_that_is_costly_to_compile,
    flood_with_listen_streams,
    flood_with_refused_calls,
]
