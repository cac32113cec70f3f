"""The examples of docs/guides/python.md and docs/guides/javascript.md, put together as one plugin and run."""

import json

import pytest

from support.doc_blocks import blocks, run_script
from support.harness import payload, text
from support.sdk_projects import BUILD_SECONDS, ENV, case, grant_what_the_guides_use, lend_tools


@pytest.mark.parametrize(
    "language, page, main, test",
    [
        case("python", "docs/guides/python.md", "main.py", "tests/test_main.py"),
        case("js", "docs/guides/javascript.md", "main.js", "main.test.js"),
    ],
)
def test_a_pages_examples_work(home, tmp_path, tmp_path_factory, origin, language, page, main, test):
    def run(script, folder=tmp_path):
        return run_script(script, home, folder, ENV, BUILD_SECONDS)

    [start] = blocks(page, "sh")
    new, build, call = start.splitlines()
    run(new)
    project = tmp_path / "hello"
    lend_tools(project, language, tmp_path_factory)
    (project / main).write_text("\n".join(blocks(page, language)))
    (project / test).write_text("\n".join(blocks(page, f"{language} test")))
    grant_what_the_guides_use(home, tmp_path / "notes", origin)
    run(build)
    assert text(json.loads(run(call))) == "Hello, Ada!"
    run("\n".join(blocks(page, "sh test")), project)

    server = home.stdio("--only", "hello,echo")
    assert text(server.call("hello-shout", {"text": "hi"})) == "HI"
    assert server.call("hello-divide", {"dividend": 7})["structuredContent"] == {"quotient": 3, "remainder": 1}
    server.call("hello-save_note", {"name": "a", "text": "words"})
    assert server.rpc("resources/read", {"uri": "notes://a"})["result"]["contents"][0]["text"] == "words"
    completing = {"ref": {"type": "ref/resource", "uri": "notes://{name}"}, "argument": {"name": "name", "value": ""}}
    assert server.rpc("completion/complete", completing)["result"]["completion"]["values"] == ["a"]
    [prompt] = server.rpc("prompts/list")["result"]["prompts"]
    assert server.rpc("prompts/get", {"name": prompt["name"], "arguments": {"code": "x"}})["result"]["messages"]
    page_uri = server.tools()["hello-sales"]["_meta"]["ui"]["resourceUri"]
    [listed] = server.rpc("resources/list")["result"]["resources"]
    [contents] = server.rpc("resources/read", {"uri": page_uri})["result"]["contents"]
    assert contents["text"].startswith("<!doctype html>")
    for each in (listed, contents):
        assert (each["uri"], each["mimeType"]) == (page_uri, "text/html;profile=mcp-app")
        assert each["_meta"]["ui"] == {"csp": {"resourceDomains": ["https://cdn.example.com"]}}
    origin.routes["/search"] = lambda handler: handler.answer(b'["found"]')
    assert payload(server.call("hello-search", {"query": "a b"})) == ["found"]
    assert origin.seen[0].path == "/search?q=a+b"
    assert payload(server.call("hello-add_task", {"title": "Write"})) == {"id": 1, "title": "Write"}
    if language == "js":
        titles = ["Émile", "part 9", "Part 10"]
        assert payload(server.call("hello-shelve", {"titles": titles[::-1]})) == titles
    asked = server.call("hello-introduce", capabilities={"elicitation": {}})
    assert list(asked["inputRequests"]) == ["What is your name?"]
