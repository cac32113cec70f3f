"""`toolyard db copy` moves a single-machine home into a cluster."""

import json
import re
import shutil
from datetime import UTC, datetime

import pytest

from support.commerce_sellers import Caller
from support.delivery_receipts import Party, countersigned, lookup, publish
from support.harness import PATIENCE, lasting_home, payload, receipt
from support.postgres_server import query
from support.sandboxed import configure
from support.sign_in_flow import Flow, config
from support.sql_puppets import attempt, step
from support.stored_journal import damage, segments
from support.write_load import create, titles

pytestmark = pytest.mark.xdist_group("db-copy")

ONLY = ("--only", "collections,commerce,receipt-log,echo,puppet")
CONFIG = f"""{config()}
[plugins.collections.config.collections.posts.columns]
title = {{ type = "text", required = true, unique = true }}
draft = "boolean"
views = "integer"
score = "real"
tags = "json"
state = {{ type = "enum", values = ["open", "done"] }}
due = "date"
mark = {{ type = "uuid", default = "new" }}
added = "created"

[plugins.puppet]
sql = true
config.init = [{{ migrate = [
    "CREATE TABLE parents (id {{{{id}}}}, content {{{{bytes}}}}, name text)",
    "CREATE TABLE children (id {{{{id}}}}, parent bigint REFERENCES parents (id))",
] }}]
"""
FULL_POST = {
    "title": "Étude 🌷 'quoted' \\ \t\n",
    "draft": True,
    "views": 2**63 - 1,
    "score": 0.1,
    "tags": {"b": [1, None], "a": "text"},
    "state": "open",
    "due": "2027-01-31T09:00:00+01:00",
}
SELLER, BUYER = Party(), Party()


class Using:
    """A server, called with one token."""

    def __init__(self, server, token):
        self.server, self.token = server, token

    def call(self, tool, arguments=None):
        return self.server.call(tool, arguments, token=self.token)

    def sql(self, *statements):
        return payload(self.call("puppet-write", {"steps": [{"sql": statement} for statement in statements]}))

    def everything(self):
        seller = Caller(self.server, self.token)
        lists = ["stores", "products", "licenses", "donations", "feedback", "security_events"]
        return {name: seller.call(f"list_{name}") for name in lists} | {
            "usage": seller.call("get_usage"),
            "donated": seller.call("get_donation_summary"),
            "posts": payload(self.call("list_posts")),
            "receipts": lookup(self, seller=SELLER.did),
            "stats": payload(self.call("log_stats")),
            "children": self.sql("SELECT children.id, name FROM children JOIN parents ON parents.id = parent"),
        }


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A stopped home with something of everything."""
    home = lasting_home(tmp_path_factory)
    try:
        home.flow = Flow(home)
        home.tokens = home.flow.sign_in()
        home.flow.server.stop()
        home.token = home.key("app", "--servers", "*,yard", "--routes", "commerce")
        home.revoked = home.key("revoked")
        home.run("key", "revoke", "revoked")
        server = home.drop("puppet").configure(CONFIG).http(*ONLY)
        using = Using(server, home.token)
        home.written = using.call("create_posts", {"fields": FULL_POST})
        for title in ["Kept", "Deleted"]:
            payload(create(server, title, token=home.token))
        assert payload(using.call("delete_posts", {"id": 3})) == {"deleted": True}
        publish(using, countersigned(SELLER, BUYER))
        home.stock = Caller(server, home.token).stock()
        using.sql("INSERT INTO parents VALUES (7, x'00ff', 'Ada')", "INSERT INTO children (parent) VALUES (7)")
        payload(using.call("yard-disable_server", {"server": "echo"}))
        home.seen = using.everything()
        server.stop()
    finally:
        home.close()
    return home


@pytest.fixture
def source(cluster, original):
    home = cluster.outsider()
    shutil.copytree(original.path, home.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("cache"))
    return home


def member(cluster, original):
    """A host in a new home, so that nothing can come from the old files."""
    [host] = cluster.hosts(1, *ONLY, toml=CONFIG, guests=["puppet", "echo"])
    return Using(host, original.token)


def refusal(home, *words):
    done = home.run("db", "copy", *words, check=False, timeout=PATIENCE)
    assert done.returncode == 1, done
    return done.stderr


def test_everything_arrives_as_it_was_and_goes_on(cluster, original, source, tmp_path):
    entries, checkpoint = source.entries(), tmp_path / "checkpoint.json"
    checkpoint.write_text(source.run("receipts", "checkpoint").stdout)
    done = source.run("db", "copy", cluster.url)
    for what, count in {"keys": 2, "posts": 2, "licenses": 1, "entries": 1, "parents": 1}.items():
        assert re.search(rf"\b{what}\b.*\b{count}\b|\b{count}\b.*\b{what}\b", done.stdout + done.stderr), what

    using = member(cluster, original)
    host, home = using.server, using.server.home
    assert using.everything() == original.seen
    assert query(home.plugin_url("puppet"), "SELECT content FROM parents") == [(b"\x00\xff",)]
    assert host.status_for(original.revoked) == 401
    assert "echo-echo" not in host.tools(token=original.token)
    original.flow.server = host
    assert original.flow.admits(original.tokens) and original.flow.admits(original.flow.refresh(original.tokens).json())

    assert payload(create(host, "New", token=original.token))["id"] == 4, "a deleted row's id is never used again"
    assert using.sql("INSERT INTO parents (name) VALUES ('Bob') RETURNING id") == [{"id": 8}]
    assert publish(using, countersigned(SELLER, BUYER))["position"] == 2
    seller = Caller(host, original.token)
    assert seller.verdict("validate", original.stock["license_key"], "laptop") == "VALID"
    seller.stock()

    assert home.entries()[: len(entries)] == entries
    assert damage(home, "--checkpoint", checkpoint) == []
    proof = json.loads(home.run("receipts", "prove", receipt(original.written)["request_id"]).stdout)
    assert proof["public_key"] == json.loads(checkpoint.read_text())["public_key"]


def test_the_move_is_not_journaled_as_the_making_of_keys(cluster, original, source):
    source.run("db", "copy", cluster.url)
    (host := member(cluster, original).server).tools(token=original.token)
    host.stop()
    assert [entry["name"] for entry in host.home.entries("--kind", "key_added")] == ["laptop", "app", "revoked"]


@pytest.mark.parametrize("off", ["by a switch", "in the config"])
def test_the_data_of_a_plugin_that_is_off_is_not_silently_left_behind(cluster, original, source, off):
    if off == "by a switch":
        payload(source.call("yard-disable_server", {"server": "receipt-log"}, "--admin", *ONLY))
    else:
        source.configure(f"{CONFIG}[plugins.receipt-log]\nenabled = false")
    done = source.run("db", "copy", cluster.url, check=False)
    assert "receipt-log" in done.stdout + done.stderr


def test_the_original_is_left_as_it_was(cluster, original, source):
    source.run("db", "copy", cluster.url)
    assert Using(source.http(*ONLY), original.token).everything() == original.seen
    assert damage(source) == []


def test_the_url_may_come_from_the_homes_config(cluster, original, source):
    source.configure(cluster.config(CONFIG)).run("db", "copy")
    assert Using(source.http(*ONLY), original.token).everything() == original.seen


def test_copying_again_never_repeats_or_undoes_anything(cluster, original, source):
    source.run("db", "copy", cluster.url)
    source.run("db", "copy", cluster.url)
    using = member(cluster, original)
    assert using.everything() == original.seen

    using.server.home.run("key", "revoke", "laptop")
    payload(using.call("delete_posts", {"id": 2}))
    using.server.stop()
    source.run("db", "copy", cluster.url, check=False)
    host = member(cluster, original).server
    assert titles(host, token=original.token) == [FULL_POST["title"]]
    assert host.status_for(original.flow.key) == 401
    assert damage(host.home) == []


@pytest.mark.parametrize("change", ["a revoked key", "an edited row", "a switch"])
def test_a_second_copy_does_not_pass_over_what_has_changed_at_home_since(cluster, original, source, change):
    """As when an operator rehearses the move, goes on using the old host, and then moves for good."""
    source.run("db", "copy", cluster.url)
    if change == "a revoked key":
        source.run("key", "revoke", "laptop")
    elif change == "an edited row":
        payload(source.call("update_posts", {"id": 2, "fields": {"title": "Edited"}}, *ONLY))
    else:
        payload(source.call("yard-disable_server", {"server": "commerce"}, "--admin", *ONLY))
    assert "changed" in refusal(source, cluster.url)


def test_a_cluster_that_is_already_in_use_is_refused_and_unchanged(cluster, source):
    theirs = cluster.home()
    theirs.key("theirs")
    payload(theirs.call("create_posts", {"fields": {"title": "Theirs"}}, "--only", "collections"))
    before = theirs.run("key", "list").stdout, theirs.entries()
    assert "another key" in refusal(source, cluster.url)
    assert (theirs.run("key", "list").stdout, theirs.entries()) == before
    assert [post["title"] for post in payload(theirs.call("list_posts", {}, "--only", "collections"))] == ["Theirs"]


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_a_home_with_a_running_host_is_refused(cluster, source, transport):
    server = source.http("--no-auth", *ONLY) if transport == "http" else source.stdio(*ONLY)
    server.tools()
    assert "running" in refusal(source, cluster.url)
    assert "app" not in cluster.home().run("key", "list").stdout


def test_a_damaged_journal_is_not_copied(cluster, source):
    segment = max(segments(source), key=lambda path: path.stat().st_size)
    segment.write_bytes(segment.read_bytes().replace(b'"outcome":"ok"', b'"outcome":"no"', 1))
    assert "damaged" in refusal(source, cluster.url)
    assert cluster.home().entries() == []


def test_a_row_that_does_not_fit_is_named_and_the_copy_can_be_made_once_it_is_mended(cluster, original, source):
    def sql(statement):
        payload(source.call("puppet-write", {"steps": [{"sql": statement}]}, "--only", "puppet"))

    sql("INSERT INTO parents (id, name) VALUES (9, 'a' || char(0) || 'b')")
    assert "parents" in refusal(source, cluster.url)
    sql("DELETE FROM parents WHERE id = 9")
    source.run("db", "copy", cluster.url)
    using = member(cluster, original)
    assert using.everything() == original.seen and damage(using.server.home) == []


def copy_puppet(cluster, init, statement):
    """Copies a home where `puppet` has run `statement`, and returns the URL of its schema."""
    home = configure(cluster.outsider().drop("puppet"), puppet={"sql": True, "config": {"init": init}})
    payload(home.call("puppet-write", {"steps": [step(statement)]}, "--only", "puppet"))
    home.run("db", "copy", cluster.url)
    return home.plugin_url("puppet", "--cluster", cluster.url)


def test_a_time_without_a_zone_arrives_as_utc_whatever_the_servers_zone(cluster):
    cluster.postgres.query(f"ALTER DATABASE {cluster.name}_plugins SET TimeZone = 'Asia/Tokyo'")
    init = [{"migrate": ["CREATE TABLE events (at timestamptz)"]}]
    url = copy_puppet(cluster, init, "INSERT INTO events VALUES ('2027-01-31 09:00:00')")
    assert query(url, "SELECT at FROM events") == [(datetime(2027, 1, 31, 9, tzinfo=UTC),)]


def test_triggers_do_not_fire_for_copied_rows_and_do_for_later_ones(cluster):
    count = "INSERT INTO tally VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET n = tally.n + 1"
    trigger = "CREATE TRIGGER counting AFTER INSERT ON items FOR EACH ROW"
    init = [
        {"migrate": ["CREATE TABLE tally (id integer PRIMARY KEY, n integer)", "CREATE TABLE items (name text)"]},
        # Each engine takes its own form and refuses the other's.
        attempt(f"{trigger} BEGIN {count}; END"),
        attempt(f"CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {count}; RETURN NULL; END'"),
        attempt(f"{trigger} EXECUTE FUNCTION bump()"),
    ]
    url = copy_puppet(cluster, init, "INSERT INTO items VALUES ('a'), ('b')")
    assert query(url, "SELECT n FROM tally") == [(2,)]
    query(url, "INSERT INTO items VALUES ('c')")
    assert query(url, "SELECT n FROM tally") == [(3,)]


def test_each_trigger_is_left_as_it_was(cluster):
    init = [
        {"migrate": ["CREATE TABLE items (name text)"]},
        attempt("CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'"),
    ]
    states = {"a": "DISABLE", "b": "ENABLE", "c": "ENABLE ALWAYS", "d": "ENABLE REPLICA"}
    for name, state in states.items():
        init.append(attempt(f"CREATE TRIGGER {name} BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION nothing()"))
        init.append(attempt(f"ALTER TABLE items {state} TRIGGER {name}"))
    url = copy_puppet(cluster, init, "INSERT INTO items VALUES ('kept')")
    assert query(url, "SELECT name FROM items") == [("kept",)]
    found = query(url, "SELECT tgname, tgenabled FROM pg_trigger WHERE tgrelid = 'items'::regclass")
    assert dict(found) == {"a": "D", "b": "O", "c": "A", "d": "R"}


def test_with_no_cluster_to_copy_to_the_command_says_so(source):
    assert "cluster" in refusal(source)


def test_the_doctor_notices_a_home_that_joined_without_copying(cluster, source):
    def checks():
        return {each["check"] for each in source.findings(*ONLY)}

    source.configure(cluster.config(CONFIG))
    assert "not_copied" in checks()
    source.run("db", "copy")
    assert "not_copied" not in checks()
