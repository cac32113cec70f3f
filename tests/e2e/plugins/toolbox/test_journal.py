"""What the journal has of inner calls."""

import json

import pytest

from support.harness import receipt
from support.stored_journal import calls, damage, stored_bytes
from support.toolbox_hosts import call, forward, run, writing

PRIVATE = "a-private-surname"


def test_each_receipt_names_its_parent_and_its_caller(yard):
    token = yard.configure().home.key("laptop", "--user", "ann")
    server = yard.http()
    script = f"await {call('toolbox-call', {'name': 'puppet-write', 'arguments': writing('a')})}"
    outer = receipt(run(server, script, token=token))
    server.stop()
    by_tool = {entry["receipt"]["tool"]: entry["receipt"] for entry in calls(yard.home)}
    assert "parent" not in outer and by_tool["toolbox-run"]["request_id"] == outer["request_id"]
    assert by_tool["toolbox-call"]["parent"] == outer["request_id"]
    assert by_tool["puppet-write"]["parent"] == by_tool["toolbox-call"]["request_id"]
    assert {each["caller"] for each in by_tool.values()} == {"ann"}
    shown = yard.home.run("receipts", "show", by_tool["toolbox-call"]["request_id"]).stdout
    assert outer["request_id"] in shown
    assert damage(yard.home) == []


@pytest.mark.parametrize("is_computed", [False, True], ids=["written in the call", "made by the script"])
def test_no_inner_argument_reaches_the_journal(yard, is_computed):
    server = yard.configure().stdio()
    failing = [
        ("puppet-write", {"steps": [{"fail": ["NO", f"there is no {PRIVATE}"]}]}),
        ("puppet-read", {"steps": [{"read": f"/data/{PRIVATE}"}]}),
        ("puppet-read", {"steps": PRIVATE}),
        ("vault-write", writing("a", PRIVATE)),
        ("no-such", {"who": PRIVATE}),
    ]
    for name, arguments in failing:
        script = f"await {call(name, arguments)}"
        if is_computed:
            script = script.replace(PRIVATE, f'" + [...{json.dumps(PRIVATE[::-1])}].reverse().join("") + "')
        assert (run(server, script) if is_computed else forward(server, name, arguments))["isError"]
        assert run(server, script)["isError"]
    server.stop()
    assert len([entry for entry in calls(yard.home) if "parent" in entry["receipt"]]) == 2 * len(failing)
    assert PRIVATE.encode() not in stored_bytes(yard.home)


def test_what_a_script_has_read_and_printed_does_not_reach_the_journal(yard):
    server = yard.configure().stdio()
    (yard.data / "file").write_text(PRIVATE)
    reading = call("puppet-read", {"steps": [{"read": "/data/file"}]})
    for ending in ["console.log(found); null.x", "throw new Error(found)"]:
        assert PRIVATE in json.dumps(run(server, f"const found = await {reading};\n{ending}"))
    server.stop()
    assert PRIVATE.encode() not in stored_bytes(yard.home)
