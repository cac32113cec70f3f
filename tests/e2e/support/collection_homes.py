"""Serves the collections plugin, on declared collections or on an application's database."""

import re
import tomllib

from support.engine_homes import SqliteDatabase
from support.harness import error, payload
from support.sandboxed import configure

VERBS = ["list", "get", "create", "update", "delete"]
ONLY = ("--only", "collections")


def declare(home, top="", **collections):
    return configure(home, top, collections={"config": {"collections": collections}})


def attach(home, script, **config):
    """Points the plugin at `home.app`, made by `script`."""
    home.app.execute(script)
    return point_at(home, home.app, **config)


def point_at(home, database, top="", **config):
    """`tables` names every table and view, unless it is given. None leaves it out."""
    tables = config.pop("tables") if "tables" in config else table_names(database)
    config |= {} if tables is None else {"tables": tables}
    return configure(home, top, collections={"sql": database.grant, "config": config})


def table_names(database):
    if isinstance(database, SqliteDatabase):
        names = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite%'"
    else:
        names = """SELECT concat(nullif(nspname, 'public') || '.', relname)
                   FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
                   WHERE relkind IN ('r', 'p', 'v', 'm') AND nspname !~ '^(pg_|information_schema)'"""
    return [name for (name,) in database.query(names)]


def verbs(server, collection):
    tools = server.tools()
    return [verb for verb in VERBS if f"{verb}_{collection}" in tools]


def complaints(home):
    """What `toolyard tools` says besides its list."""
    return home.run("tools", *ONLY, check=False).stderr


def suggestion(said):
    """The line that the log gives to paste, its tables, and what the log says after them."""
    found = re.search(r"(tables = \[.*?\])( #.*)?$", said, re.MULTILINE)
    assert found, said
    return found[0], tomllib.loads(found[0])["tables"], said[found.end(1) :]


def served(server, **options):
    """The collections that have a list tool."""
    return {name.removeprefix("list_") for name in server.tools(**options) if name.startswith("list_")}


class Queries:
    """`query_collections`, as one caller."""

    def __init__(self, server, **options):
        self.server, self.options = server, options

    def call(self, source, **query):
        return self.server.call("query_collections", {"from": source, **query}, **self.options)

    def refusal(self, source, **query):
        return error(self.call(source, **query))

    def rows(self, source, **query):
        return payload(self.call(source, **query))

    def values(self, source, **query):
        return [tuple(row.values()) for row in self.rows(source, **query)]

    def column(self, source, name, **query):
        return [value for (value,) in self.values(source, select=[name], **query)]

    def tables(self):
        described = payload(self.server.call("query_collections", **self.options))["tables"]
        return {table["name"]: table for table in described}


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
