"""Serves the collections plugin, on declared collections or on an application's database."""

from harness import error, payload
from sandboxed import configure

VERBS = ["list", "get", "create", "update", "delete"]
ONLY = ("--only", "collections")


def declare(home, top="", **collections):
    return configure(home, top, collections={"config": {"collections": collections}})


def attach(home, script, **config):
    """Points the plugin at `home.app`, made by `script`."""
    home.app.execute(script)
    return configure(home, collections={"sql": home.app.grant, "config": config})


def verbs(server, collection):
    tools = server.tools()
    return [verb for verb in VERBS if f"{verb}_{collection}" in tools]


def complaints(home):
    """What `toolyard tools` says besides its list."""
    return home.run("tools", *ONLY, check=False).stderr


class Rows:
    """One collection's tools, as one caller."""

    def __init__(self, server, name, **options):
        self.server, self.name, self.options = server, name, options

    def call(self, verb, **arguments):
        return self.server.call(f"{verb}_{self.name}", arguments, **self.options)

    def refusal(self, verb, **arguments):
        return error(self.call(verb, **arguments))

    def list(self, **arguments):
        return payload(self.call("list", **arguments))

    def column(self, name, **arguments):
        return [row[name] for row in self.list(**arguments)]

    def get(self, id):
        return payload(self.call("get", id=id))

    def create(self, /, **fields):
        return payload(self.call("create", fields=fields))

    def update(self, id, /, **fields):
        return payload(self.call("update", id=id, fields=fields))["updated"]

    def delete(self, id):
        return payload(self.call("delete", id=id))["deleted"]
