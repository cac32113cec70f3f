"""The calls that a soak makes, each with the one answer that is right for it."""

import json
import uuid
from collections import namedtuple

from support.harness import receipt, text

# `is_right` gets the result's text, or its code if `fails`. `row` is the table and the value that it must, or if it
# fails must not, leave in a database.
Errand = namedtuple("Errand", "kind tool arguments is_right fails row", defaults=(False, None))


def mark(who):
    """A value that no other call has, so that a crossed answer shows."""
    return f"{who}/{uuid.uuid4().hex}"


def insert(value):
    return {"sql_with": ["INSERT INTO writes VALUES (?) RETURNING value", [value]]}


def echo(who, repeats=1):
    value = mark(who) * repeats
    return Errand("echo", "echo-echo", {"text": value}, value.__eq__)


def large_echo(who):
    return echo(who, 5000)._replace(kind="large echo")


def whoami(who):
    return Errand("whoami", "probe-whoami", {}, who.__eq__)


def remember(who):
    return Errand("remember", "probe-remember", {"text": mark(who)}, lambda _: True)


def recall(who):
    return Errand("recall", "probe-recall", {}, lambda said: said == "" or said.startswith(f"{who}/"))


def transaction(who):
    value = mark(who)
    steps = [{"sql": "BEGIN"}, insert(value), {"sleep": 1}, {"sql": "COMMIT"}, {"sql_with": ["SELECT ? AS v", [value]]}]
    return Errand(
        "transaction",
        "puppet-write",
        {"steps": steps},
        lambda said: json.loads(said) == [{"v": value}],
        row=("writes", value),
    )


def post(who):
    value = mark(who)
    arguments = {"fields": {"title": value, "body": ""}}
    return Errand(
        "post", "create_posts", arguments, lambda said: json.loads(said)["title"] == value, row=("posts", value)
    )


def trap_in_a_transaction(who):
    value = mark(who)
    steps = [{"sql": "BEGIN"}, insert(value), "trap"]
    return Errand("trap in a transaction", "puppet-write", {"steps": steps}, "TRAP".__eq__, True, ("writes", value))


def trap(_):
    return Errand("trap", "probe-trap", {}, "TRAP".__eq__, True)


def exhaust_memory(_):
    return Errand("out of memory", "probe-allocate", {"mib": 16}, "MEMORY_LIMIT".__eq__, True)


def time_out(_):
    return Errand("timeout", "hasty-read", {"steps": [{"sleep": 60_000}]}, "TIMEOUT".__eq__, True)


def abandoned(who):
    """A write that its client will not wait for. It reports progress once it is in its transaction."""
    steps = [{"sql": "BEGIN"}, insert(mark(who)), {"progress": [1, 1]}, {"sleep": 50}, {"sql": "COMMIT"}]
    return {"name": "puppet-write", "arguments": {"steps": steps}, "_meta": {"progressToken": 1}}


WEIGHTS = {
    echo: 100,
    large_echo: 2,
    whoami: 10,
    remember: 10,
    recall: 20,
    transaction: 15,
    post: 15,
    trap_in_a_transaction: 4,
    trap: 6,
    exhaust_memory: 2,
    time_out: 1,
}


def choose(chance, who, count):
    return [make(who) for make in chance.choices(list(WEIGHTS), WEIGHTS.values(), k=count)]


def revocation_effects(answer):
    """If the answer says that the call was revoked, whether it had taken effect: `none`, `some` or `unknown`."""
    try:
        result = answer["result"]
        is_revoked = result["isError"] and json.loads(text(result))["error"]["code"] == "REVOKED"
        return receipt(result).get("effects", "none") if is_revoked else None
    except (LookupError, TypeError, ValueError):
        return None


def is_answered_rightly(errand, who, sent, answer):
    try:
        result = answer["result"]
        said, stamp = text(result), receipt(result)
        return (
            answer["id"] == sent["id"]
            and (stamp["tool"], stamp["caller"], stamp["ok"]) == (errand.tool, who, not errand.fails)
            and result.get("isError", False) == errand.fails
            and errand.is_right(json.loads(said)["error"]["code"] if errand.fails else said)
        )
    except (LookupError, TypeError, ValueError):
        return False
