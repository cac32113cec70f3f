"""The examples in docs/guides/access.md do what the page says."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.doc_blocks import example, run_page
from support.harness import ROOT, error, eventually, text
from support.outside_servers import Origin
from support.terminal import Terminal

PAGE = "docs/guides/access.md"


@pytest.fixture
def serve_example(home):
    """Serves the page's one config that holds `word`."""

    def serve(word):
        return home.configure(example(PAGE, "toml", word)).http("--only", "collections")

    return serve


def test_the_key_commands_make_list_and_revoke_a_key(home, tmp_path):
    assert "collections; deny delete_*" in run_page(PAGE, home, tmp_path / "work")
    assert [entry["kind"] for entry in home.entries() if "key" in entry["kind"]] == ["key_added", "key_removed"]


def test_the_anonymous_example_admits_one_tool(serve_example):
    assert list(serve_example("anonymous").tools()) == ["list_posts"]


def test_the_oauth_example_publishes_its_issuer_and_first_scope(home):
    # The host fetches its issuer's keys as it starts, so the issuer must be on loopback.
    with closing(Origin()) as issuer:
        config = example(PAGE, "toml", "login.example.com").replace("https://login.example.com", issuer.url)
        server = home.configure(config).http("--only", "collections")
        metadata = server.fetch("GET", "/.well-known/oauth-protected-resource/mcp").json()
    assert (metadata["authorization_servers"], metadata["scopes_supported"]) == ([issuer.url], ["posts:read"])


def test_the_sign_in_example_makes_the_host_its_own_issuer(serve_example):
    metadata = serve_example('"self"').fetch("GET", "/.well-known/oauth-authorization-server").json()
    assert metadata["issuer"] == "https://tools.example.com"
    endpoints = [url.removeprefix(metadata["issuer"]) for name, url in metadata.items() if name.endswith("_endpoint")]
    assert sorted(endpoints) == sorted(re.findall(r"(?m)^\| `(/oauth/\w+)`", (ROOT / PAGE).read_text()))


def test_the_recommended_settings_refuse_writes_that_only_the_model_approved(home, serve_example):
    server, token = serve_example("approval"), home.key("key")
    assert not server.call("list_posts", token=token).get("isError")
    write = server.call("create_posts", {"fields": {"title": "Hello"}, "approved": True}, token=token)
    assert error(write)["code"] == "APPROVAL_REQUIRED"


def test_the_operators_example_runs_a_write_once_it_is_approved(home):
    server = home.drop("probe").configure(example(PAGE, "toml operator")).stdio("--only", "probe")
    _, *command = shlex.split(example(PAGE, "sh operator"))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(server.call, "probe-remember", {"text": "tulips"})
        eventually(lambda: "waiting for your approval" in server.log)
        assert '"text": "tulips"' in Terminal(home, *command).answer("Allow this one call", "y").finish()
        assert not call.result().get("isError")
    assert "tulips" in text(server.call("probe-recall"))
