"""The examples of docs/guides/rust.md, put together in a project that `toolyard new` makes, and run."""

import json

import pytest

from support.doc_blocks import blocks, example, run_script
from support.harness import error, eventually, payload, text
from support.mcp_wire import Client
from support.sdk_projects import BUILD_SECONDS, ENV, backdate_rust_sdk, grant_what_the_guides_use

PAGE = "docs/guides/rust.md"

pytestmark = [pytest.mark.xdist_group("sdk-rust"), pytest.mark.timeout(BUILD_SECONDS)]


def write_project(home, folder):
    """Returns the page's commands that build the project and call it."""
    new, build, call = example(PAGE, "sh").splitlines()
    run_script(new, home, folder)
    backdate_rust_sdk(folder / "hello")
    (folder / "hello/src/lib.rs").write_text("\n".join(blocks(PAGE, "rust")))
    return build, call


def test_the_examples_work(home, tmp_path, origin):
    build, call = write_project(home, tmp_path)
    grant_what_the_guides_use(home, tmp_path / "notes", origin)
    assert "warning" not in run_script(f"{build} 2>&1", home, tmp_path, ENV, BUILD_SECONDS)
    assert text(json.loads(run_script(call, home, tmp_path))) == "Hello, Ada!"

    token, server = home.key("laptop", "--routes", "hello"), home.http("--only", "hello,echo")
    client = Client(server, capabilities={"elicitation": {}}, token=token)
    assert client.call("hello-divide", {"dividend": 7})["structuredContent"] == {"quotient": 3, "remainder": 1}
    assert error(client.call("hello-divide", {"dividend": 7, "divisor": 0}))["code"] == "INVALID_ARGUMENTS"
    assert error(client.call("hello-read_note", {"name": "a"}))["code"] == "NOT_FOUND"
    assert text(client.call("hello-save_note", {"name": "a", "text": "words"})) == "done"
    assert client.result("resources/read", {"uri": "notes://a"})["contents"][0]["text"] == "words"
    completing = {"ref": {"type": "ref/resource", "uri": "notes://{name}"}, "argument": {"name": "name", "value": ""}}
    assert client.result("completion/complete", completing)["completion"]["values"] == ["a"]
    assert client.result("prompts/get", {"name": "hello-review", "arguments": {"code": "x"}})["messages"]
    origin.routes["/search"] = lambda handler: handler.answer(b'["found"]')
    assert payload(client.call("hello-search", {"query": "a b"})) == ["found"]
    assert payload(client.call("hello-add_task", {"title": "Write"})) == {"id": 1, "title": "Write"}
    assert text(client.call("hello-shout", {"text": "hi"})) == "HI"
    assert text(client.call("hello-wait", {"seconds": 0})) == "done"
    asked = server.call("hello-introduce", capabilities={"elicitation": {}}, token=token)
    assert list(asked["inputRequests"]) == ["who"]
    [skill] = eventually(lambda: client.result("skills/list")["skills"])
    assert skill["frontmatter"]["name"] == "review"
    assert server.fetch("GET", "/plugins/hello/here", token=token).body == b"You asked for /here"


# It compiles the SDK once more, for this machine.
@pytest.mark.wide
def test_the_unit_test_passes(home, tmp_path):
    write_project(home, tmp_path)
    assert "1 passed" in run_script("cargo test", home, tmp_path / "hello", ENV, BUILD_SECONDS)
