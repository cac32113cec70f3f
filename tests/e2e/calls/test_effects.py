"""A write that fails says whether anything had taken effect: in its error, its receipt and the journal."""

import itertools
import json

import pytest

from support.harness import eventually, receipt
from support.held_calls import ASK, write_locked
from support.outside_servers import Origin
from support.sandboxed import cancel, code, configure, folder, http, read, said, start, write
from support.stored_journal import calls, entry_for

pytestmark = pytest.mark.engines("sqlite", "postgres")

PHRASES = {"some": "had already taken effect", "unknown": "may have taken effect"}
ONLY = ("--only", "puppet,hasty")
# The step that ends a call with each code.
FAILURES = {"TRAP": "trap", "RESULT_LIMIT": {"text": 100_000}, "TIMEOUT": {"sleep": 600_000}}
INSERT = {"sql": "INSERT INTO notes (text) VALUES ('stored')"}


class Yard:
    """`puppet` and `hasty`, which has one second, on the same folder, database and mock origin."""

    def __init__(self, home, files, origin):
        self.home, self.files, self.origin = home.drop("puppet").drop("puppet", "hasty"), files, origin
        home.app.execute("CREATE TABLE notes (id {{id}}, text TEXT NOT NULL)")
        grants = {"dirs": [folder(files, write=True)], "sql": home.app.grant, "net": [origin.url]}
        puppet = grants | {"limits": {"result": "64KiB", "write": "1MiB"}}
        configure(home, puppet=puppet, hasty=grants | {"limits": {"time": "1s"}})
        self.server = home.stdio(*ONLY, "--admin")

    def rows(self):
        return self.home.app.query("SELECT count(*) FROM notes")[0][0]

    def fail(self, failure, *steps):
        result = write(self.server, *steps, FAILURES[failure], plugin="hasty" if failure == "TIMEOUT" else "puppet")
        assert code(result) == failure
        return result

    def assert_effects(self, result, effects):
        assert receipt(result)["ok"] is False
        assert receipt(result).get("effects") == effects
        assert entry_for(self.home, result)["receipt"] == receipt(result)
        told = " ".join(block["text"] for block in result["content"])
        assert [kind for kind, phrase in PHRASES.items() if phrase in told] == [effects] * (effects in PHRASES), told


@pytest.fixture(scope="module")
def yard(module_home, tmp_path_factory):
    origin = Origin()
    origin.routes["/hang"] = lambda handler: handler.hang()
    yield Yard(module_home, tmp_path_factory.mktemp("files"), origin)
    origin.close()


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_after_a_commit_says_that_it_had_taken_effect(yard, failure):
    before = yard.rows()
    yard.assert_effects(yard.fail(failure, INSERT), "some")
    assert yard.rows() == before + 1


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_in_an_open_transaction_has_no_effects(yard, failure):
    before = yard.rows()
    yard.assert_effects(yard.fail(failure, {"sql": "BEGIN"}, INSERT), "none")
    assert yard.rows() == before


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_after_an_unsafe_request_says_that_it_may_have_taken_effect(yard, failure):
    yard.assert_effects(yard.fail(failure, http("POST", yard.origin.url)), "unknown")


@pytest.mark.parametrize(
    ("statements", "effects"),
    [
        ("BEGIN; INSERT INTO notes (text) VALUES ('a'); COMMIT", "some"),
        ("INSERT INTO notes (text) VALUES ('a') RETURNING id", "some"),
        ("INSERT INTO notes (text) VALUES ('a'); BEGIN; DELETE FROM notes; ROLLBACK", "some"),
        ("INSERT INTO notes (text) VALUES ('a'); INSERT INTO notes (text) VALUES (NULL)", "some"),
        ("CREATE TABLE made (a TEXT)", "some"),
        ("SELECT * FROM notes", "none"),
        ("BEGIN; INSERT INTO notes (text) VALUES ('a'); ROLLBACK", "none"),
        ("INSERT INTO notes (text) VALUES (NULL)", "none"),
    ],
)
def test_sql_is_an_effect_once_it_is_committed(yard, statements, effects):
    yard.assert_effects(yard.fail("TRAP", {"try": {"sql": statements}}), effects)


def test_each_change_to_a_file_is_an_effect(yard):
    changes = [
        {"write": ["/data/first", "x"]},
        {"truncate": ["/data/first", 0]},
        {"touch": "/data/first"},
        {"rename": ["/data/first", "/data/second"]},
        {"hard_link": ["/data/second", "/data/linked"]},
        {"symlink": ["second", "symlink"]},
        {"remove": "/data/second"},
        {"make_dir": "/data/folder"},
        {"remove_dir": "/data/folder"},
    ]
    for change in changes:
        yard.assert_effects(yard.fail("RESULT_LIMIT", change), "some")
    said(write(yard.server, {"hold": ["/data/linked", 1]}))
    yard.assert_effects(yard.fail("TRAP", {"write_held": "through an earlier call's handle"}), "some")


def test_a_file_that_a_limit_cuts_short_is_an_effect(yard):
    result = write(yard.server, {"fill": ["/data/large", 2 << 20]})
    assert code(result) == "WRITE_LIMIT" and (yard.files / "large").stat().st_size > 0
    yard.assert_effects(result, "some")


def test_reading_and_changes_that_did_not_happen_are_no_effects(yard):
    (yard.files / "plain").write_text("text")
    attempts = [
        {"read": "/data/plain"},
        {"list": "/data"},
        {"write": ["/elsewhere/file", "x"]},
        {"remove": "/data/absent"},
        *(http(method, yard.origin.url) for method in ["GET", "HEAD", "OPTIONS"]),
        # The same mock under a name that is not granted.
        http("POST", yard.origin.named_url),
    ]
    for attempt in attempts:
        yard.assert_effects(yard.fail("TRAP", {"try": attempt}), "none")


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE"])
def test_any_unsafe_method_may_have_taken_effect(yard, method):
    yard.assert_effects(yard.fail("TRAP", http(method, yard.origin.url)), "unknown")


def test_a_request_that_is_never_answered_may_have_taken_effect(yard):
    yard.assert_effects(yard.fail("TIMEOUT", http("POST", f"{yard.origin.url}/hang")), "unknown")


def test_a_known_effect_outweighs_a_possible_one_in_either_order(yard):
    for steps in itertools.permutations([INSERT, http("POST", yard.origin.url)]):
        yard.assert_effects(yard.fail("TRAP", *steps), "some")


@pytest.mark.parametrize(
    ("step", "failure"), [({"fail": ["SOLD_OUT", "none are left"]}, "SOLD_OUT"), (ASK, "ASKED_AFTER_WRITE")]
)
def test_a_plugins_own_error_or_late_question_after_a_commit_says_so_too(yard, step, failure):
    result = write(yard.server, INSERT, step, capabilities={"roots": {}})
    assert code(result) == failure
    yard.assert_effects(result, "some")


def test_the_effects_of_an_earlier_call_or_of_a_refused_one_are_none(yard):
    said(write(yard.server, INSERT, http("POST", yard.origin.url)))
    yard.assert_effects(write(yard.server, {"fail": ["SOLD_OUT", "none are left"]}), "none")
    yard.assert_effects(yard.server.call("puppet-write", {"steps": "not a list"}), "none")


def test_successes_and_reads_say_nothing_of_effects(yard):
    assert receipt(done := write(yard.server, INSERT))["ok"]
    assert "effects" not in receipt(done) and "effects" not in entry_for(yard.home, done)["receipt"]
    yard.assert_effects(read(yard.server, {"try": INSERT}, "trap"), None)


def test_what_a_native_tool_did_before_it_failed_is_unknown(yard):
    result = yard.server.call("yard-update_server", {"server": "puppet"})
    assert code(result) == "NOT_INSTALLED"
    assert receipt(result).get("effects") == entry_for(yard.home, result)["receipt"].get("effects") == "unknown"


@pytest.mark.parametrize("effects", ["none", "some", "unknown"])
def test_the_journal_has_the_effects_of_a_cancelled_write(yard, effects):
    def cancelled():
        return calls(yard.home, "--outcome", "cancelled")

    before = len(cancelled())
    step = {"none": {"text": 1}, "some": INSERT, "unknown": http("POST", yard.origin.url)}[effects]
    cancel(yard.server, start(yard.server, "puppet-write", step, {"sleep": 600_000}))
    [entry] = eventually(lambda: cancelled()[before:])
    assert entry["receipt"].get("effects") == effects


def test_the_journal_has_the_effects_of_a_request_to_a_route_that_crashed(yard):
    server = yard.home.http(*ONLY, "--no-auth")
    response = server.fetch("POST", "/plugins/puppet/", b"", {"x-steps": json.dumps([INSERT, "trap"])})
    assert response.status == 500 and PHRASES["some"] in response.json()["error"]["message"]
    [entry] = eventually(lambda: yard.home.entries("--kind", "http_request", "--outcome", "error"))
    assert entry["receipt"].get("effects") == "some"


def test_a_write_that_timed_out_waiting_for_a_lock_is_not_made_later(yard):
    before = yard.rows()
    with write_locked(yard.home, "notes"):
        result = write(yard.server, INSERT, plugin="hasty")
    # Writers take turns, so a statement that was left running has ended before this one does.
    said(write(yard.server, {"sql": "BEGIN"}, INSERT, {"sql": "COMMIT"}))
    assert code(result) == "TIMEOUT" and yard.rows() == before + 1
    assert receipt(result).get("effects") in ("none", "unknown")


# Only PostgreSQL can be made to commit slowly.
@pytest.mark.engines("postgres")
def test_a_commit_that_is_in_flight_when_time_runs_out_may_have_taken_effect(yard):
    yard.home.app.execute("""
        CREATE TABLE slow (a TEXT);
        CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(3); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON slow INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION dawdle();
    """)
    yard.assert_effects(yard.fail("TIMEOUT", {"sql": "BEGIN; INSERT INTO slow VALUES ('a'); COMMIT"}), "unknown")
