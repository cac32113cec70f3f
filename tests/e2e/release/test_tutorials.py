"""Follows each tutorial from its first command to its last, and compares what is printed with the page."""

import os
from contextlib import closing
from pathlib import Path

import pytest

from support.client_configs import User, is_moved, put, servers_in
from support.doc_blocks import blocks, example
from support.harness import Home, program, text
from support.published_servers import PACKAGES
from support.sdk_projects import BUILD_SECONDS, ENV, backdate_rust_sdk
from support.transcripts import Reader

DESKTOP, PLUGIN, TEAM = (f"docs/tutorials/{name}.md" for name in ["desktop", "plugin", "team"])


def test_a_desktops_server_is_moved_refused_and_moved_back(tmp_path):
    program("npm")
    with closing(User(tmp_path)) as user:
        # The page names no version, and the test must not change with the server's releases.
        pinned = PACKAGES["filesystem"].removeprefix("npm:")
        registries = {name: value for name, value in user.env.items() if name.startswith("npm_")}
        reader = Reader(user.folder, registries, {pinned.rpartition("@")[0]: pinned})
        (user.folder / "notes").mkdir()
        file = put(user.file_of("cursor"), before := reader.adapted(example(DESKTOP, "json")))
        *moving, undoing = blocks(DESKTOP, "console")
        reader.follow(*moving, seconds=240)
        entry = servers_in(file)["notes"]
        assert is_moved(entry)
        read = user.start(entry).call("read_text_file", {"path": str(user.folder / "notes/toolyard-demo.md")})
        assert text(read) == "Plant tulips"
        reader.follow(undoing)
        assert file.read_text() == before


@pytest.mark.xdist_group("sdk-rust")
@pytest.mark.timeout(BUILD_SECONDS)
def test_a_plugin_is_written_refused_and_granted(tmp_path):
    # Rust is installed under the real HOME.
    usual = {"CARGO_HOME": ".cargo", "RUSTUP_HOME": ".rustup"}
    rust = {name: os.environ.get(name, str(Path.home() / folder)) for name, folder in usual.items()}
    reader = Reader(tmp_path / "me", ENV | rust)
    starting, *rest = blocks(PLUGIN, "console")
    reader.follow(starting)
    backdate_rust_sdk(reader.folder / "diary")
    (reader.folder / "diary/src/lib.rs").write_text(example(PLUGIN, "rust"))
    reader.follow(*rest, seconds=BUILD_SECONDS)
    assert [entry["outcome"] for entry in reader.home.entries("--kind", "tool_call")] == ["error", "ok", "ok"]


def test_a_team_gets_keys_and_loses_one(tmp_path):
    program("jq")
    reader = Reader(tmp_path / "me", {"no_proxy": "127.0.0.1"})
    with closing(Home(reader.folder / "team-home")) as team:
        choosing, making_keys, *rest = blocks(TEAM, "console")
        reader.follow(choosing, making_keys)
        assert example(TEAM, "sh serve") == "toolyard --home ~/team-home serve --http 127.0.0.1:8080\n"
        server = team.http()
        reader.replacing["127.0.0.1:8080"] = f"127.0.0.1:{server.port}"
        reader.follow(*rest)
        assert (reader.folder / "handbook/welcome.md").read_text() == "Hello"
        token = reader.type("echo $READER_TOKEN")[1].strip()
        assert text(server.call("files-read", {"path": "welcome.md"}, token=token)) == "Hello"
