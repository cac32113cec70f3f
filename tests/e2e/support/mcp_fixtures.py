"""Sets up the fixture plugins for the protocol tests."""

import json

from support.harness import ROOT, eventually, save

CONFORMANCE = '[plugins.conformance]\nprefix = ""\nsampling = true\n'
WATCHED = "test://watched-resource"
SUITE = ROOT / "node_modules/.bin/conformance"


def stage_puppet(home, tools=(), settings="", config="", rest=""):
    """Drops the puppet, which lists `tools` and may write at /files. Returns that folder.

    `settings` goes under `[plugins.puppet]`, `config` in the plugin's own config, and `rest` first in the file.
    """
    files = home.path.with_name(f"{home.path.name}-files")
    files.mkdir(exist_ok=True)
    list_tools(files, tools)
    home.drop("puppet").configure(f"""{rest}
[plugins.puppet]
dirs = [{{ host = {json.dumps(str(files))}, guest = "/files", write = true }}]
{settings}
[plugins.puppet.config]
listing = [{{ read = "/files/tools.json" }}]
{config}
""")
    return files


def list_tools(files, tools):
    """Sets what the puppet lists from now on."""
    save(files / "tools.json", json.dumps(list(tools)))


def tool(name, schema=None, **members):
    definition = {"name": name, "description": "A tool.", "annotations": {"readOnlyHint": True}}
    return definition | {"inputSchema": {"type": "object"} if schema is None else schema} | members


def steps(*steps, tool="puppet-read", **params):
    """The parameters of a `tools/call` that has the puppet run `steps`."""
    return {"name": tool, "arguments": {"steps": list(steps)}, **params}


def marking(*middle):
    """A call that makes the file `begun`, runs `middle`, and makes the file `ended`."""
    return steps({"write": ["/files/begun", ""]}, *middle, {"write": ["/files/ended", ""]}, tool="puppet-write")


def outcomes(home, tool):
    """How each journaled call to `tool` ended, once there is one."""

    def read():
        entries = [entry for entry in home.entries() if entry.get("outcome", "running") != "running"]
        return [entry["outcome"] for entry in entries if entry["receipt"]["tool"] == tool]

    return eventually(read)


def logged(server, *phrases):
    """Waits for the line of the log that has all of `phrases`."""
    return eventually(
        lambda: next((line for line in server.log.splitlines() if all(part in line for part in phrases)), None), 30
    )
