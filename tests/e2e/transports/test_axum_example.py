"""The example application, which mounts the host behind its own sign-in cookie."""

import contextlib
import json
import signal
import sqlite3
import subprocess
import urllib.error
import urllib.request

import pytest

from support.doc_blocks import blocks
from support.harness import PATIENCE, ROOT, TARGET, payload, receipt, request, text


def post(url, body, **headers):
    return urllib.request.urlopen(urllib.request.Request(url, body.encode(), headers), timeout=PATIENCE)


def test_each_signed_in_user_gets_tools_over_their_own_rows(tmp_path):
    command = [TARGET / "release/axum-app", tmp_path / "app.db", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as app, contextlib.ExitStack() as stack:
        stack.callback(app.kill)
        site = app.stdout.readline().split()[-1]
        first, second = (post(f"{site}/sign-up", name).headers["Set-Cookie"].split(";")[0] for name in "ab")

        def rpc(cookie, method, params, **headers):
            return json.load(post(f"{site}/mcp", json.dumps(request(method, params)), Cookie=cookie, **headers))[
                "result"
            ]

        def call(cookie, tool, **arguments):
            return rpc(cookie, "tools/call", {"name": tool, "arguments": arguments})

        created = call(first, "create_todos", fields={"title": "Water the plants"})
        assert [row["title"] for row in payload(call(first, "list_todos"))] == ["Water the plants"]
        assert payload(call(second, "list_todos")) == []
        assert text(call(second, "account-rename", name="c")) == "c"
        assert not [tool for tool in rpc(first, "tools/list", {})["tools"] if "users" in tool["name"]]
        for cookie, headers, status in [("session=wrong", {}, 401), (first, {"Origin": "https://other.example"}, 403)]:
            with pytest.raises(urllib.error.HTTPError) as refused:
                rpc(cookie, "tools/list", {}, **headers)
            assert refused.value.code == status

        app.send_signal(signal.SIGINT)
        assert receipt(created)["request_id"] in app.communicate(timeout=PATIENCE)[0]
        assert app.returncode == 0
    with contextlib.closing(sqlite3.connect(tmp_path / "app.db")) as database:
        rows = database.execute("SELECT name, title FROM users LEFT JOIN todos ON user_id = users.id ORDER BY name")
        assert rows.fetchall() == [("a", "Water the plants"), ("c", None)]


def test_the_page_quotes_the_example():
    (quoted,) = blocks("docs/guides/embedding.md", "rust,ignore")
    assert " ".join(quoted.split()) in " ".join((ROOT / "examples/axum-app/src/main.rs").read_text().split())
