"""Revocation on either engine: for keys and switches wherever they are kept, and for SQL that waits or is half done."""

import pytest

from support.harness import error, eventually, receipt
from support.held_calls import Stage, write_locked
from support.sandboxed import said, write

pytestmark = pytest.mark.engines("sqlite", "postgres")

INSERT = {"sql": "INSERT INTO notes VALUES ('ann')"}


@pytest.fixture
def make_stage(home, origin):
    def make(**settings):
        home.app.execute("CREATE TABLE notes (author TEXT)")
        stage = Stage(home, origin, sql=home.app.grant, **settings)
        stage.edit("other", sql=home.app.grant)
        return stage

    return make


def revoke_key(stage):
    stage.home.run("key", "revoke", "ann")
    # A cluster's hosts have a second to hear of it.
    eventually(lambda: stage.server.status_for(stage.ann) == 401)


def revoke_grant(stage):
    stage.home.run("grant", "puppet", "sql", "--revoke")


def switch_off(stage):
    stage.switch_off()
    eventually(lambda: "puppet-write" not in stage.tools())


each_revocation = pytest.mark.parametrize("revoke", [revoke_key, revoke_grant, switch_off])


def assert_revoked(call, revoke):
    assert call.ending() in (["REVOKED", None] if revoke is revoke_key else ["REVOKED"])


def authors_after_another_write(stage):
    """Writers take turns, so a statement that was left running has ended before this one does."""
    script = ["BEGIN", "INSERT INTO notes VALUES ('bob')", "COMMIT"]
    said(write(stage.server, *({"sql": statement} for statement in script), plugin="other", token=stage.bob))
    return [author for (author,) in stage.home.app.query("SELECT author FROM notes ORDER BY author")]


def test_none_of_twenty_queued_calls_writes_after_their_key_and_grant_are_revoked(make_stage):
    stage = make_stage(limits={"instances": 1, "queue": 20})
    ahead = stage.start(stage.gate, tool="puppet-read", token=stage.bob)
    queued = stage.fill_queue(INSERT)
    revoke_key(stage)
    revoke_grant(stage)
    stage.open_gate()
    assert {call.ending() for call in queued} <= {"REVOKED", None}
    assert [entry["outcome"] for entry in stage.journaled(20)] == ["refused"] * 20
    assert authors_after_another_write(stage) == ["bob"] and ahead.ending() in ("ok", "REVOKED")


@each_revocation
def test_a_write_that_waits_for_another_programs_lock_is_not_made_when_the_lock_goes(home, make_stage, revoke):
    stage = make_stage()
    stage.open_gate()
    with write_locked(home, "notes"):
        call = stage.start(stage.gate, INSERT)
        revoke(stage)
    assert_revoked(call, revoke)
    assert authors_after_another_write(stage) == ["bob"]


@each_revocation
def test_an_open_transaction_is_rolled_back(make_stage, revoke):
    stage = make_stage()
    call = stage.start({"sql": "BEGIN"}, INSERT, {"try": stage.gate}, {"sql": "COMMIT"})
    revoke(stage)
    stage.open_gate()
    assert_revoked(call, revoke)
    assert authors_after_another_write(stage) == ["bob"]
    assert stage.journaled()[0]["receipt"]["effects"] == "none"


def test_a_call_that_is_stopped_after_a_commit_says_that_it_had_taken_effect(make_stage):
    stage = make_stage()
    call = stage.start(INSERT, stage.gate, INSERT)
    revoke_grant(stage)
    stage.open_gate()
    result = call.result()
    assert error(result)["code"] == "REVOKED" and "had already taken effect" in error(result)["message"]
    assert receipt(result)["effects"] == stage.journaled()[0]["receipt"]["effects"] == "some"
    assert authors_after_another_write(stage) == ["ann", "bob"]
