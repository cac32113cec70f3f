"""Installing a description: what it wants, its pin, and what is refused."""

import base64
import hashlib
import json
import shutil

import pytest

from support.api_descriptions import description, gets, install, obey, printed_commands
from support.harness import error, eventually, text


def tools_of(home):
    return set(home.stdio("--only", "api").tools())


def state_after(home, *flags):
    [report] = json.loads(home.run("update", "--json", *flags, check=False).stdout)["updates"]
    return report["state"]


def publish(origin, document):
    body = json.dumps(document).encode()
    origin.routes["/docs/openapi.json"] = lambda handler: handler.answer(body)
    return f"sha256:{hashlib.sha256(body).hexdigest()}"


def test_it_is_off_until_it_is_installed_and_is_granted_nothing(home, origin):
    assert "openapi" not in home.run("plugins").stdout
    [command] = printed_commands(install(home, description(origin.url, gets("a"))))
    failure = error(home.call("api-a"))
    assert failure["code"] == "PERMISSION_DENIED" and command in failure["message"] and origin.seen == []


def test_each_operation_goes_to_its_nearest_server(home, make_origin):
    main, uploads, unused = make_origin(), make_origin(), make_origin()
    paths = gets("a", "b")
    paths["/b"]["servers"] = [{"url": uploads.url}]
    variables = {"port": {"default": main.port}, "version": {"default": "v2"}}
    servers = [{"url": "http://127.0.0.1:{port}/{version}", "variables": variables}, {"url": unused.url}]
    done = install(home, description("", paths, servers=servers))
    assert set(printed_commands(done)) == {f"toolyard grant api net {origin.url}" for origin in (main, uploads)}
    obey(home, done)
    assert [text(home.call(tool)) for tool in ["api-a", "api-b"]] == ["hello", "hello"]
    assert [seen.path for seen in main.seen + uploads.seen] == ["/v2/a", "/b"]


def test_a_file_that_names_no_server_asks_for_one(home):
    assert "base_url" in install(home, description("/v1", gets("a"))).stdout
    assert "config.base_url" in error(home.call("api-a"))["message"]


@pytest.mark.parametrize(
    ("scheme", "secret", "header"),
    [
        ({"type": "http", "scheme": "Bearer"}, "t0ken", "Bearer t0ken"),
        ({"type": "http", "scheme": "basic"}, base64.b64encode(b"ada:pw").decode(), "Basic YWRhOnB3"),
        ({"type": "apiKey", "in": "header", "name": "Authorization"}, "Token t0ken", "Token t0ken"),
    ],
)
def test_the_printed_command_brings_the_secret_in_its_schemes_form(home, origin, scheme, secret, header):
    schemes = {"my key": scheme, "unused": {"type": "apiKey", "in": "query", "name": "key"}}
    more = {"security": [{"my key": []}], "components": {"securitySchemes": schemes}}
    obey(home, install(home, description(origin.url, gets("a"), **more)), secret)
    assert text(home.call("api-a")) == "hello"
    assert [(seen.path, seen.headers["Authorization"]) for seen in origin.seen] == [("/a", header)]


def test_a_description_cannot_add_to_a_printed_command(home, origin, tmp_path):
    name = "k'; touch made; echo '$(touch made)"
    schemes = {name: {"type": "apiKey", "in": "query", "name": name}}
    more = {"security": [{name: []}], "components": {"securitySchemes": schemes}}
    obey(home, install(home, description(origin.url, gets("a"), **more)))
    [secret] = home.settings()["plugins"]["api"]["secrets"].values()
    assert secret["query"] == name and not (tmp_path / "made").exists()


def test_a_description_is_pinned_until_it_is_updated(home, origin):
    first = publish(origin, description("../v1", gets("a")))
    done = home.run("install", f"openapi:{origin.url}/docs/openapi.json")
    obey(home, done)
    assert first in done.stdout and home.settings()["plugins"]["api"]["digest"] == first
    assert state_after(home) == "current"
    second = publish(origin, description("../v1", gets("b")))
    origin.seen.clear()
    host = home.stdio("--only", "api")
    assert text(host.call("api-a")) == "hello" and [seen.path for seen in origin.seen] == ["/v1/a"]
    assert state_after(home, "--check") == "available" and set(host.tools()) == {"api-a"}
    assert state_after(home) == "updated" and home.settings()["plugins"]["api"]["digest"] == second
    eventually(lambda: set(host.tools()) == {"api-b"})
    assert text(host.call("api-b")) == "hello"


def test_an_update_that_is_broken_or_wants_another_server_is_not_applied(home, origin, make_origin, tmp_path):
    obey(home, install(home, description(origin.url, gets("a"))))
    for document, state in [(description(make_origin().url, gets("b")), "held"), ({"swagger": "2.0"}, "failed")]:
        (tmp_path / "api.json").write_text(json.dumps(document))
        assert (state_after(home), tools_of(home)) == (state, {"api-a"})


def test_a_lost_copy_is_replaced_only_by_what_was_pinned(home, origin):
    publish(origin, description("/", gets("a")))
    home.run("install", f"openapi:{origin.url}/docs/openapi.json")
    for name, tools in [("b", set()), ("a", {"api-a"})]:
        shutil.rmtree(home.path / "data/installed", ignore_errors=True)
        publish(origin, description("/", gets(name)))
        assert tools_of(home) == tools


def test_it_outlasts_its_file_until_it_is_removed(home, origin, tmp_path):
    obey(home, install(home, description(origin.url, gets("a"))))
    (tmp_path / "api.json").unlink()
    assert text(home.call("api-a")) == "hello"
    home.run("remove", "api")
    assert "api" not in home.settings().get("plugins", {}) and "api-a" not in home.run("tools").stdout
    assert list(home.path.glob("data/installed/api/*")) == []


@pytest.mark.parametrize(
    ("contents", "flags", "words"),
    [
        (b'{"swagger": "2.0"}', [], "Swagger 2.0"),
        (b'{"name": "a package"}', [], "not an OpenAPI 3 description"),
        (b'{"openapi": "3.1.0",\n"paths": {', [], "line 2"),
        (b"<!doctype html><title>Swagger UI</title>", [], "JSON or YAML"),
        (b"", [], "is empty"),
        (b"\xff\0\x80", [], "not Unicode text"),
        (b'{"openapi": "3.1.0"}', ["--config", "tag=pets"], "tag"),
        (b'{"openapi": "3.1.0"}', ["--config", "base_url=pets"], "base_url"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing(home, tmp_path, contents, flags, words):
    (file := tmp_path / "api.json").write_bytes(contents)
    done = home.run("install", f"openapi:{file}", *flags, check=False)
    assert done.returncode == 1 and words in done.stderr, done.stdout + done.stderr
    assert home.settings().get("plugins", {}) == {} and list(home.path.glob("data/installed/api/*")) == []


def test_a_url_that_fails_is_refused_with_its_status(home, origin):
    origin.routes["/openapi.json"] = lambda handler: handler.answer(b"{}", 404)
    done = home.run("install", f"openapi:{origin.url}/openapi.json", check=False)
    assert done.returncode == 1 and "404" in done.stderr
