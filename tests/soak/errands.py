"""The calls that a soak makes, each with the one answer that is right for it."""

import json
import random
import uuid
from collections import namedtuple

from support.harness import receipt, text

# `is_right` gets the result's text, or its code if `fails`. `row` is the table and the value that it must, or if it
# fails must not, leave behind. `runtime` is the one that its receipt must name.
Errand = namedtuple("Errand", "kind tool arguments is_right fails row runtime", defaults=(False, None, "component"))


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


def process_write(who, then=""):
    """`then` is Python that runs between the write and its answer."""
    value = mark(who)
    lines = [
        f"result = memory['text'] = {value!r}",
        "with open('/data/lines', 'a') as file: file.write(result + '\\n')",
        then,
    ]
    arguments, row = {"code": "\n".join(lines)}, ("process", value)
    return Errand("process write", "confined-run", arguments, json.dumps(value).__eq__, row=row, runtime="process")


def process_read(who):
    """A process remembers its last write, which must be this caller's."""
    return recall(who)._replace(kind="process read", tool="confined-recall", runtime="process")


def component_steps(kind, tool, steps, row=None):
    """The server has no step that gives back a text, so the size of an allocation is what shows a crossed answer."""
    size = str(random.randrange(100_000))
    return Errand(kind, tool, {"steps": [*steps, ["grow", size]]}, size.__eq__, row=row)


def component_write(who, then=()):
    name = mark(who).replace("/", ".")
    steps = [["save", f"/data/{name}"], *then]
    return component_steps("component server write", "command-write", steps, ("component", name))


def component_read(_):
    return component_steps("component server read", "command-read", [["load", "/data/note"]])


def remote_write(who, **arguments):
    value = mark(who)
    arguments["value"] = value
    return Errand("remote write", "remote-write", arguments, value.__eq__, row=("remote", value), runtime="remote")


def remote_read(who):
    return remote_write(who)._replace(kind="remote read", tool="remote-read", row=None)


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
    process_read: 8,
    process_write: 8,
    component_read: 8,
    component_write: 8,
    remote_read: 8,
    remote_write: 8,
}


def choose(chance, who, count):
    return [make(who) for make in chance.choices(list(WEIGHTS), WEIGHTS.values(), k=count)]


def effects_of(code, answer):
    """If the answer says that the call failed with `code`, whether it had taken effect: `none`, `some` or `unknown`."""
    try:
        result = answer["result"]
        has_failed = result["isError"] and json.loads(text(result))["error"]["code"] == code
        return receipt(result).get("effects", "none") if has_failed else None
    except (LookupError, TypeError, ValueError):
        return None


def revocation_effects(answer):
    return effects_of("REVOKED", answer)


def is_answered_rightly(errand, who, sent, answer):
    try:
        result = answer["result"]
        said, stamp = text(result), receipt(result)
        return (
            answer["id"] == sent["id"]
            and (stamp["tool"], stamp["caller"], stamp["ok"]) == (errand.tool, who, not errand.fails)
            and stamp["runtime"] == errand.runtime
            and result.get("isError", False) == errand.fails
            and errand.is_right(json.loads(said)["error"]["code"] if errand.fails else said)
        )
    except (LookupError, TypeError, ValueError):
        return False
