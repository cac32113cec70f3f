"""Upsets after which something must never run. The audit finds any file that reached the `forbidden` folder."""

import contextlib
import http.client
import random
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

from errands import revocation_effects
from layout import DENIED, QUEUE
from upsets import new_key

from support.harness import PATIENCE, eventually
from support.mcp_fixtures import steps
from support.mcp_wire import Client
from support.sandboxed import announced, code, said, write


def empty_the_config(soak):
    """As `slow-command > toolyard.toml` does. The other callers notice if a grant goes with it."""
    path, call = soak.home.path / "toolyard.toml", {"name": DENIED, "arguments": {}}
    if (left := random.choice(["", "# Generated\n", None])) is None:
        path.unlink()
    else:
        path.write_text(left)
    try:
        for _ in range(10):
            time.sleep(0.1)
            with soak.stdio_lock:
                answers = [soak.stdio.rpc("tools/call", call)]
            answers.append(soak.http.rpc("tools/call", call, token=soak.operator.token))
            assert all("error" in answer for answer in answers), f"a denied tool ran: {answers}"
    finally:
        soak.layout.write_config()
    soak.ledger.count("Upsets", "configs emptied")


def can_write(soak, key):
    """So that it is the revocation which stops the queued writes, and nothing else."""
    trial = [{"write": ["/forbidden/trial", ""]}, {"remove": "/forbidden/trial"}]
    answer = soak.http.rpc("tools/call", steps(*trial, tool="single-write"), token=key.token)
    return "result" in answer and not answer["result"].get("isError")


def revoke_under_a_queue(soak, key, *command):
    """Fills the queue with `key`'s writes, runs the command, and lets the queue move. Returns their answers."""

    def queue_a_write(index):
        call = steps({"write": [f"/forbidden/{key.name}-{index}", ""]}, tool="single-write")
        # The host may end a revoked key's request without an answer.
        with contextlib.suppress(ConnectionError, http.client.HTTPException, ValueError):
            return soak.http.rpc("tools/call", call, token=key.token)
        return {}

    eventually(lambda: can_write(soak, key))
    blocker = Client(soak.http, token=soak.operator.token)
    blocker.send(announced("single-read", {"sleep": 600_000}))
    blocker.notified("progress")
    with ThreadPoolExecutor(QUEUE + 1) as pool:
        try:
            writes = [pool.submit(queue_a_write, index) for index in range(QUEUE + 1)]
            # The one that is refused shows that the others are waiting.
            [refused], queued = wait(writes, PATIENCE, FIRST_COMPLETED)
            assert code(refused.result()["result"]) == "BUSY"
            soak.home.run(*command)
        finally:
            with contextlib.suppress(OSError):
                blocker.exchanges[0].hang_up()
    said(write(soak.http, plugin="single", token=soak.operator.token))
    assert not (landed := list(soak.layout.forbidden.iterdir())), f"{len(landed)} revoked writes landed"
    return [each.result() for each in queued]


def revoke_a_key_under_a_queue(soak):
    key = new_key(soak.home)
    for answer in revoke_under_a_queue(soak, key, "key", "revoke", key.name):
        assert "result" not in answer or revocation_effects(answer) == "none", answer
    soak.ledger.count("Upsets", "keys revoked under a queue")


def revoke_a_grant_under_a_queue(soak):
    for answer in revoke_under_a_queue(
        soak, soak.operator, "grant", "single", "dir", soak.layout.forbidden, "--revoke"
    ):
        assert revocation_effects(answer) == "none", answer
    soak.layout.write_config()
    soak.ledger.count("Upsets", "grants revoked under a queue")


ALL = [empty_the_config, revoke_a_key_under_a_queue, revoke_a_grant_under_a_queue]
