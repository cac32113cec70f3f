"""What happens to a host while it serves. Each function does one thing, and checks that it took effect."""

import hashlib
import os
import random
from dataclasses import dataclass
from datetime import datetime

import errands

from support.bounded_hosts import promptly
from support.harness import GUESTS, MODERN, eventually, receipt, request
from support.stored_journal import boundary, folder, lines_of, segments

# A harmless call to each plugin that gets replaced.
PROBES = {"echo": ("echo-echo", {"text": ""}), "probe": ("probe-whoami", {}), "puppet": ("puppet-read", {"steps": []})}


@dataclass
class Key:
    name: str
    token: str
    is_revoked: bool = False


def new_key(home):
    name = f"key-{os.urandom(4).hex()}"
    return Key(name, home.key(name))


def assert_serving(soak):
    """The HTTP host is healthy, and answers a caller who has no part in the upset."""
    assert promptly(lambda: soak.http.fetch("GET", "/healthz")).status == 200
    for errand in (errands.echo(soak.operator.name), errands.post(soak.operator.name)):
        sent = request("tools/call", {"name": errand.tool, "arguments": errand.arguments})
        answer = promptly(lambda sent=sent: soak.http.fetch("POST", "/mcp", sent, token=soak.operator.token)).json()
        soak.ledger.check("HTTP, during an upset", errand, soak.operator.name, sent, answer)


def put_version(home, plugin, version):
    """Replaces a plugin by the same code with another digest, which it returns."""
    name = b"soak-%d" % version
    wasm = (GUESTS / f"{plugin}.wasm").read_bytes() + bytes([0, len(name) + 1, len(name)]) + name
    (staged := home.path / "staged.wasm").write_bytes(wasm)
    staged.replace(home.path / f"plugins/{plugin}.wasm")
    return f"sha256:{hashlib.sha256(wasm).hexdigest()}"


def replace(soak, plugin, version):
    soak.versions[plugin], digest = version, put_version(soak.home, plugin, version)
    eventually(lambda: receipt(soak.http.call(*PROBES[plugin], token=soak.operator.token))["digest"] == digest)


def replace_a_plugin(soak):
    """Takes turns between two versions that the cache has, since compiling is costly."""
    plugin = random.choice(list(PROBES))
    replace(soak, plugin, int(soak.versions[plugin] == 0))
    soak.ledger.count("Upsets", "plugins replaced")


def bring_new_code(soak):
    if soak.is_long:
        replace(soak, "echo", random.getrandbits(60))
        soak.ledger.count("Upsets", "plugins compiled anew")


def revoke_a_key(soak):
    place = random.randrange(len(soak.keys))
    old, new = soak.keys[place], new_key(soak.home)
    eventually(lambda: soak.http.post("tools/list", token=new.token).status == 200)
    old.is_revoked = True
    soak.home.run("key", "revoke", old.name)
    soak.keys[place] = new
    eventually(lambda: soak.http.post("tools/list", token=old.token).status == 401)
    soak.ledger.count("Upsets", "keys revoked")


def edit_the_config(soak):
    soak.edits_begun += 1
    soak.layout.revision = revision = random.getrandbits(30)
    soak.layout.write_config()

    def served():
        return soak.http.call("puppet-read", {"steps": ["config"]}, token=soak.operator.token)["structuredContent"]

    eventually(lambda: served()["revision"] == revision)
    soak.edits_ended += 1
    soak.ledger.count("Upsets", "configs edited")


def kill(soak, server):
    server.kill()
    server.process.stdin.close()
    soak.home.servers.remove(server)


def kill_another_host(soak):
    """A host on the same home answers a write, and dies in the middle of the next."""
    server, errand = soak.home.stdio("--only", "puppet"), errands.transaction("local")
    server.send(sent := request("tools/call", {"name": errand.tool, "arguments": errand.arguments}, MODERN))
    soak.ledger.check("stdio, just before a kill", errand, "local", sent, server.answer_to(sent))
    server.send(request("tools/call", errands.abandoned("local"), MODERN))
    server.receive()
    kill(soak, server)
    soak.ledger.count("Upsets", "other hosts killed")


def call_in_a_stream_of_its_own(soak):
    result = soak.home.call("probe-whoami", {}, "--only", "probe")
    soak.ledger.expect_entry(result)
    return receipt(result)["request_id"]


def prune_the_journal(soak):
    """Prunes what was there at the last prune. The ledger notices if anything newer goes too."""
    (old, cut), soak.next_prune = soak.next_prune, (call_in_a_stream_of_its_own(soak), boundary())
    soak.ledger.audit_journal(soak.home)
    soak.ledger.forget_calls_before(datetime.fromisoformat(cut))
    soak.home.run("receipts", "prune", "--before", cut)
    assert soak.home.run("receipts", "prove", old, check=False).returncode, f"{old} is still there"
    streams = {path.name.split(".")[0] for path in segments(soak.home)}
    lines = len(lines_of(folder(soak.home) / "index.jsonl"))
    # It also keeps its first line, and a few records that later prunes and old checkpoints need.
    assert lines <= len(streams) + 6, f"the index has {lines} lines for {len(streams)} streams"
    soak.ledger.count("Upsets", "journals pruned")


# New code comes first, so that the memory which compiling takes once falls in the warm-up.
ALL = [
    bring_new_code,
    revoke_a_key,
    replace_a_plugin,
    kill_another_host,
    edit_the_config,
    replace_a_plugin,
    prune_the_journal,
]
