"""A plugin for componentize-py alone, with no SDK, that uses every function and case of `toolyard:plugin@1.0.0`."""

import json
from collections.abc import Callable

from componentize_py_types import Err
from wit_world.imports import changes, config, context, logging, sql
from wit_world.imports.types import Failure, Reply, Reply_Ask, Reply_Done

VALUES = [
    sql.Value_Null(),
    sql.Value_Boolean(True),
    sql.Value_Integer(-(2**63)),
    sql.Value_Real(0.5),
    sql.Value_Text("é"),
    sql.Value_Blob(b"\x00\xff"),
    sql.Value_Decimal("19.90"),
    sql.Value_Json("[1]"),
]
POSTGRES_TYPES = ["text", "boolean", "bigint", "float8", "text", "bytea", "numeric", "jsonb"]
QUESTION = {"message": "Who?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}}


def done(value: object) -> Reply:
    return Reply_Done(json.dumps({"content": [{"type": "text", "text": json.dumps(value)}]}))


def names() -> list[str]:
    return [cell.value for cell in sql.query("SELECT name FROM names ORDER BY name", []).cells]


def surroundings(_arguments: dict[str, object]) -> Reply:
    return done(
        {
            "caller": context.caller(),
            "forwards_credential": context.forwards_credential(),
            "request_id": context.request_id(),
            "capabilities": json.loads(context.client_capabilities()),
            "config": json.loads(config.get()),
            "database": json.loads(sql.describe()),
        }
    )


def report(_arguments: dict[str, object]) -> Reply:
    context.progress(1, None, None)
    context.progress(2, 4, "halfway")
    for level in logging.Level:
        logging.log(level, f"at {level.name.lower()}")
    return done("reported")


def ask(_arguments: dict[str, object]) -> Reply:
    if answers := json.loads(context.answers()):
        return done(answers["who"]["content"]["name"])
    return Reply_Ask(json.dumps({"who": {"method": "elicitation/create", "params": QUESTION}}))


def values(_arguments: dict[str, object]) -> Reply:
    columns = ", ".join(f"${number}::{kind} AS c{number}" for number, kind in enumerate(POSTGRES_TYPES, 1))
    rows = sql.query(f"SELECT {columns}", VALUES)
    return done({"columns": rows.columns, "cells": [repr(cell) for cell in rows.cells]})


def add(arguments: dict[str, object]) -> Reply:
    """Stores a name. A failure of the statement is the tool's."""
    sql.begin()
    changed = sql.query("INSERT INTO names VALUES ($1)", [sql.Value_Text(arguments["name"])]).changed
    if arguments.get("undo"):
        sql.rollback()
    else:
        sql.commit()
        changes.list_changed("resources")
        changes.resource_updated("frozen://names")
    return done({"changed": changed, "names": names()})


TOOLS: dict[str, Callable[[dict[str, object]], Reply]] = {
    tool.__name__: tool for tool in (surroundings, report, ask, values, add)
}


class Tools:
    def list_tools(self) -> str:
        tools = [
            {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": name != "add"}}
            for name in TOOLS
        ]
        return json.dumps({"tools": tools})

    def call_tool(self, name: str, arguments: str) -> Reply:
        return TOOLS[name](json.loads(arguments))


class About:
    def describe(self) -> str:
        return json.dumps({"version": "1.2.3", "description": "Built long ago", "wants": {"sql": True}})


class Lifecycle:
    def init(self) -> None:
        sql.query("CREATE TABLE IF NOT EXISTS names (name TEXT PRIMARY KEY)", [])


class Resources:
    def list_resources(self) -> str:
        resources = [{"name": name, "uri": f"frozen://{name}"} for name in ["names", *names()]]
        templates = [{"name": "letter", "uriTemplate": "frozen://letters/{to}"}]
        return json.dumps({"resources": resources, "resourceTemplates": templates})

    def read_resource(self, name: str, uri: str) -> Reply:
        if uri.endswith("/nobody"):
            raise Err(Failure("NOT_FOUND", "nobody gets letters"))
        return Reply_Done(json.dumps({"contents": [{"uri": uri, "text": name}]}))


class Prompts:
    def list_prompts(self) -> str:
        return json.dumps({"prompts": [{"name": "greet", "arguments": [{"name": "who", "required": True}]}]})

    def get_prompt(self, name: str, arguments: str) -> Reply:
        content = {"type": "text", "text": f"{name} {json.loads(arguments)['who']}"}
        return Reply_Done(json.dumps({"messages": [{"role": "user", "content": content}]}))


class Completions:
    def complete(self, request: str) -> str:
        asked = json.loads(request)
        return json.dumps([asked[member] for member in ("kind", "name", "argument", "value")])
