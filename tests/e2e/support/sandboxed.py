"""Serves fixture guests with given grants, and runs `puppet`'s steps in them."""

import json
import re
import shlex

from support.harness import MODERN, error, request, text

FOREVER = {"sleep": 600_000}


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, default=str, ensure_ascii=False)


def configure(home, top="", **plugins):
    """Writes a config with these plugins' settings, below the TOML in `top`."""
    lines = [top]
    for name, settings in plugins.items():
        lines += [f"[plugins.{name}]", *(f"{key} = {toml(value)}" for key, value in settings.items())]
    return home.configure("\n".join(lines) + "\n")


def serve(home, guest, top="", env=None, **settings):
    """A stdio server with this one guest."""
    return configure(home.drop(guest), top, **{guest: settings}).stdio("--only", guest, env=env)


def folder(host, write=False, guest="/data"):
    return {"host": host, "guest": guest, "write": write}


def http(method, url, **options):
    return {"http": {"method": method, "url": url, **options}}


def read(server, *steps, plugin="puppet", **options):
    return server.call(f"{plugin}-read", {"steps": steps}, **options)


def write(server, *steps, plugin="puppet", **options):
    return server.call(f"{plugin}-write", {"steps": steps}, **options)


def announced(tool, *steps):
    """A call of `puppet` that reports progress before its last step."""
    steps = [*steps[:-1], {"progress": [1, 1]}, steps[-1]]
    message = request("tools/call", {"name": tool, "arguments": {"steps": steps}}, MODERN)
    message["params"]["_meta"]["progressToken"] = message["id"]
    return message


def start(server, tool, *steps):
    """Sends a call on stdio, and returns it once the guest has reached its last step."""
    server.send(sent := announced(tool, *steps))
    server.receive(lambda got: got.get("params", {}).get("progressToken") == sent["id"])
    return sent


def cancel(server, sent):
    server.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": sent["id"]}})


def said(result):
    """The text of a successful result."""
    assert not result.get("isError"), result
    return text(result)


def code(result):
    return error(result)["code"]


def remedy(result):
    """The arguments of the `toolyard` command that a denial suggests."""
    message = error(result)["message"]
    found = re.search(r"`toolyard ([^`]+)`", message)
    assert found, message
    return shlex.split(found[1])


def logged(home, *flags):
    return [json.loads(line) for line in home.run("logs", "--json", "-n", 100_000, *flags).stdout.splitlines()]
