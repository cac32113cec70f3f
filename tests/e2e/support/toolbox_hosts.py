"""A home with the bundled toolbox, and puppets behind it."""

import json

from support.harness import text
from support.sandboxed import configure, folder, said

TOOLBOX = {"source": "builtin:toolbox"}


class Yard:
    """`puppet` and `vault` are unlisted and write in `data`. Each write of `vault` needs approval."""

    def __init__(self, home):
        self.home, self.data = home, home.path.with_name(f"{home.path.name}-data")
        self.data.mkdir()
        home.drop("puppet").drop("puppet", "vault")
        # A search would not wait for it to be compiled.
        home.run("inspect", "puppet")

    def configure(self, top="", **settings):
        """`settings` adds to those of each plugin, or makes more plugins."""
        puppet = {"dirs": [folder(self.data, write=True)], "listed": False}
        usual = {"toolbox": TOOLBOX, "puppet": puppet, "vault": puppet | {"approve": "writes"}}
        plugins = {name: usual.get(name, {}) | settings.get(name, {}) for name in usual | settings}
        self.only = ["--only", ",".join(plugins)]
        configure(self.home, top, **plugins)
        return self

    def stdio(self, *flags):
        return self.home.stdio(*self.only, *flags)

    def http(self, *flags):
        return self.home.http(*self.only, *flags)

    def written(self):
        return sorted(path.name for path in self.data.iterdir())


def writing(name, content="x"):
    """The arguments with which a puppet writes a file."""
    return {"steps": [{"write": [f"/data/{name}", content]}]}


def call(tool, arguments=None):
    """A call in JavaScript."""
    return f"tools.call({json.dumps(tool)}, {json.dumps(arguments or {})})"


def code_of(tool, arguments=None):
    """A script that returns the code with which a call fails, or "ok"."""
    return f"return {call(tool, arguments)}.then(() => 'ok', (error) => error.code)"


def run(server, code, plugin="toolbox", **options):
    return server.call(f"{plugin}-run", {"code": code}, **options)


def returned(server, code, **options):
    return said(run(server, code, **options))


def forward(server, name, arguments=None, **options):
    return server.call("toolbox-call", {"name": name, "arguments": arguments or {}}, **options)


def hits(server, query, limit=5, plugin="toolbox", **options):
    """The names of the tools that a search gives, in order."""
    result = server.call(f"{plugin}-search", {"query": query, "limit": limit}, **options)
    assert not result.get("isError"), result
    return [signature.split("\n")[1].partition("(")[0] for signature in text(result).split("\n\n") if "\n" in signature]
