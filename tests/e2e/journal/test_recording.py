"""Arguments and results that are kept beside the journal."""

import hashlib
import json
import sqlite3

import pytest

from support.harness import error, eventually, receipt
from support.sandboxed import FOREVER, configure, folder, read, serve, start, write
from support.stored_journal import boundary, calls, damage, entry_for, saved, stored_bytes

PRIVATE = "marigold-quince"
on_both = pytest.mark.engines("sqlite", "postgres")


def shown(home, result):
    entry_for(home, result)
    return json.loads(home.run("receipts", "show", receipt(result)["request_id"], "--json").stdout)


def all_that_is_stored(home):
    files = [path for path in (home.path / "data").rglob("*") if path.is_file()]
    return b"".join(path.read_bytes() for path in files) + home.stored_elsewhere()


def test_nothing_is_recorded_by_default(home):
    server = home.drop("echo").stdio("--only", "echo")
    result = server.call("echo-echo", {"text": PRIVATE})
    assert list(shown(home, result)) == ["entry"] and "recorded" not in entry_for(home, result)
    server.stop()
    assert PRIVATE.encode() not in all_that_is_stored(home)
    assert "not recorded" in home.run("receipts", "show", receipt(result)["request_id"]).stderr


@on_both
@pytest.mark.parametrize(
    ("of_host", "of_plugin", "parts"),
    [
        ("arguments", None, ["arguments"]),
        ("Results", None, ["arguments", "result"]),
        (None, "results", ["arguments", "result"]),
        ("results", "nothing", []),
    ],
)
def test_the_plugins_setting_wins_over_the_hosts(home, of_host, of_plugin, parts):
    top = f'record = "{of_host}"' if of_host else ""
    server = serve(home, "probe", top, **({"record": of_plugin} if of_plugin else {}))
    for result in [server.call("probe-remember", {"text": PRIVATE}), server.call("probe-recall")]:
        assert list(shown(home, result)) == ["entry", *parts]
    if "result" in parts:
        assert shown(home, result)["result"]["content"] == result["content"]


def test_a_wrong_word_names_the_right_ones(home):
    said = home.configure('record = "all"').run("tools", check=False).stderr
    assert "toolyard.toml:1" in said and '"arguments"' in said


@on_both
def test_a_proof_shows_the_arguments_only_if_asked_and_they_cannot_be_changed(home, tmp_path):
    result = serve(home, "echo", 'record = "results"').call("echo-echo", {"text": PRIVATE})
    request_id = entry_for(home, result)["receipt"]["request_id"]
    assert PRIVATE not in home.run("receipts", "prove", request_id).stdout
    proof = saved(tmp_path, home, "prove", request_id[:8].upper(), "--with-recorded")
    assert damage(home, "--proof", proof) == []

    whole = json.loads(proof.read_text())
    for part, digest in json.loads(whole["entry"])["recorded"].items():
        recording = whole["recorded"][part]
        assert hashlib.sha256((recording["salt"] + recording["text"]).encode()).hexdigest() == digest
    assert json.loads(whole["recorded"]["arguments"]["text"]) == {"text": PRIVATE}

    proof.write_text(proof.read_text().replace(PRIVATE, "something else"))
    assert "not what was recorded" in damage(home, "--proof", proof)[0]
    salt, text = whole["recorded"]["arguments"].values()
    whole["recorded"]["arguments"] = {"salt": salt + text[:3], "text": text[3:]}
    proof.write_text(json.dumps(whole))
    assert damage(home, "--proof", proof)


@on_both
def test_an_export_leaves_recordings_out_unless_asked_and_verifies_them(home, tmp_path):
    server = serve(home, "probe", 'record = "arguments"')
    for number in range(3):
        server.call("probe-remember", {"text": f"{PRIVATE} {number}"})
    server.stop()
    assert PRIVATE not in home.run("receipts", "export").stdout + home.run("receipts", "list", "--json").stdout
    export = saved(tmp_path, home, "export", "--with-recorded")
    assert all(f"{PRIVATE} {number}" in export.read_text() for number in range(3))
    assert damage(home, "--export", export) == []
    export.write_text(export.read_text().replace(f"{PRIVATE} 1", f"{PRIVATE} 7"))
    assert damage(home, "--export", export)


@on_both
def test_erasing_by_user_and_by_age_leaves_a_journal_that_verifies(home):
    configure(home.drop("echo"), 'record = "results"')
    tokens = {user: home.key(user, "--servers", "echo") for user in ["ann", "bob"]}
    server = home.http("--only", "echo")

    def call(user, text):
        return entry_for(home, result := server.call("echo-echo", {"text": text}, token=tokens[user])) and result

    old = call("bob", "bobs-old-secret")
    between = boundary()
    anns, new = call("ann", "anns-own-secret"), call("bob", "bobs-new-secret")
    assert home.run("receipts", "erase", check=False).returncode == 2
    assert home.run("receipts", "erase", "--caller", "ann").stdout == "Erased 2 recordings.\n"
    assert "arguments" in shown(home, old)
    home.run("receipts", "erase", "--before", between)

    gone = {"arguments": "gone", "result": "gone"}
    assert [shown(home, result).get("missing") for result in (old, anns, new)] == [gone, gone, None]
    stored = all_that_is_stored(home)
    assert [word in stored for word in (b"bobs-old", b"anns-own", b"bobs-new")] == [False, False, True]
    assert damage(home) == []
    erasures = home.entries("--kind", "recordings_erased")
    assert [(entry["user"], entry["count"], entry["by"]["via"]) for entry in erasures] == [
        ("ann", 2, "command"),
        (None, 2, "command"),
    ]


def test_recordings_go_at_their_age_and_with_a_prune(home):
    top = 'record = "arguments"\njournal.keep_recorded = "1s"'
    server = serve(home, "echo", top)
    result = server.call("echo-echo", {"text": PRIVATE})
    eventually(lambda: "missing" in shown(home, result))
    server.stop()

    configure(home, 'record = "arguments"').call("echo-echo", {"text": PRIVATE})
    assert PRIVATE.encode() in all_that_is_stored(home)
    home.run("receipts", "prune", "--before", boundary())
    assert PRIVATE.encode() not in all_that_is_stored(home)


@on_both
def test_past_the_size_the_caller_with_the_most_loses_their_oldest(home):
    configure(home.drop("probe"), 'record = "arguments"\njournal.recorded_size = "100KiB"')
    quiet, loud = (home.key(user, "--servers", "probe") for user in ["quiet", "loud"])
    server = home.http("--only", "probe")
    first = server.call("probe-remember", {"text": PRIVATE}, token=quiet)
    flood = [server.call("probe-remember", {"text": "x" * 20_000}, token=loud) for _ in range(8)]
    assert ["arguments" in shown(home, result) for result in [first, *flood]] == [True] + [False] * 3 + [True] * 5


def test_a_long_value_is_shortened_and_hides_no_other(home, tmp_path):
    (data := tmp_path / "data").mkdir()
    server = serve(home, "probe", 'record = "arguments"', dirs=[folder(data, True)])
    result = server.call("probe-write_file", {"text": "é" * 1_000_000, "path": "/data/last.txt"})
    kept = shown(home, result)["arguments"]
    assert kept["path"] == "/data/last.txt" and kept["text"].endswith("more characters)")
    assert len(json.dumps(kept, ensure_ascii=False).encode()) <= 64 << 10


def test_numbers_keep_their_digits_and_text_cannot_steer_the_terminal(home):
    configure(home.drop("echo"), 'record = "arguments"')
    home.run("call", "echo-echo", '{"text":"\\u001b[2J\u202e","n":12345678901234567890123}', check=False)
    [entry] = calls(home)
    printed = home.run("receipts", "show", entry["receipt"]["request_id"]).stdout
    assert "12345678901234567890123" in printed and "\x1b" not in printed and "\u202e" not in printed


def test_every_plugins_secrets_and_the_keys_tokens_are_masked(home):
    secret = 'tok/en-"9f8e7d6c"'
    other = {"secrets": {"token": {"env": "OTHER_TOKEN", "to": ["api.example.com"]}}}
    configure(home.drop("echo").drop("probe"), 'record = "results"', probe=other)
    token = home.key("laptop", "--servers", "echo")
    result = home.call("echo-echo", {"text": f"a {secret} and {token} b"}, env={"OTHER_TOKEN": secret})
    assert shown(home, result)["arguments"] == {"text": "a *** and *** b"}
    assert not [part for part in (b"9f8e7d6c", token[-20:].encode()) if part in all_that_is_stored(home)]


def test_the_error_is_kept_whole_beside_a_masked_entry(home):
    result = read(serve(home, "puppet", 'record = "arguments"'), {"read": f"/{PRIVATE}/notes.txt"})
    assert shown(home, result)["error"] == error(result)["message"]
    assert b"marigold" not in stored_bytes(home)


def test_a_write_cut_off_by_a_crash_has_its_arguments(home):
    server = serve(home, "puppet", 'record = "arguments"')
    start(server, "puppet-write", {"log": ["info", PRIVATE, 0]}, FOREVER)
    server.kill()
    [entry] = calls(home, "--outcome", "unknown")
    assert PRIVATE in home.run("receipts", "show", entry["receipt"]["request_id"]).stdout


def test_a_write_is_refused_while_its_arguments_cannot_be_kept(home, tmp_path):
    (data := tmp_path / "data").mkdir()
    (records := home.path / "data/host/records.db").mkdir(parents=True)
    server = serve(home, "puppet", 'record = "arguments"', dirs=[folder(data, True)])
    assert error(write(server, {"write": ["/data/a", "x"]}))["code"] == "JOURNAL_UNAVAILABLE"
    assert list(data.iterdir()) == []
    eventually(lambda: "cannot be recorded" in server.log)
    assert entry_for(home, read(server, {"list": "/data"}))["outcome"] == "ok"
    records.rmdir()
    assert "arguments" in shown(home, write(server, {"write": ["/data/a", "x"]}))


def test_a_recording_that_was_edited_is_not_believed(home):
    result = configure(home.drop("echo"), 'record = "arguments"').call("echo-echo", {"text": PRIVATE})
    with sqlite3.connect(home.path / "data/host/records.db") as records:
        records.execute("""UPDATE recordings SET body = '{"text":"harmless"}'""")
    request_id = receipt(result)["request_id"]
    done = home.run("receipts", "show", request_id, check=False)
    assert (done.returncode, "ALTERED" in done.stdout, "harmless" in done.stdout) == (1, True, False)
    assert "altered" in home.run("receipts", "prove", request_id, "--with-recorded", check=False).stderr


def test_recordings_move_into_a_cluster(cluster):
    home = cluster.outsider().drop("echo").configure('record = "arguments"')
    result = home.call("echo-echo", {"text": PRIVATE})
    home.configure(cluster.config()).run("db", "copy")
    member = cluster.home()
    assert shown(member, result)["arguments"] == {"text": PRIVATE}
    assert member.run("receipts", "erase", "--caller", "local").stdout == "Erased 1 recording.\n"
