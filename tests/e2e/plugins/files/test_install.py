"""`install builtin:NAME`, for `files` and the other bundled plugins that are off until then."""

import json

import pytest

from support.file_tools import plant, texts
from support.harness import eventually, text
from support.sandboxed import configure

NAMES = ["files", "fetch", "openapi", "toolbox"]


def plugins(home):
    return {plugin["name"]: plugin for plugin in json.loads(home.run("plugins", "--json").stdout)}


def test_nothing_is_loaded_or_compiled_until_it_is_installed(make_home):
    assert not set(NAMES) & set(plugins(make_home()))

    home = make_home(shared_cache=False)
    configure(home, **{name: {"enabled": False} for name in ["protect", "commerce", "receipt-log", "collections"]})

    def compiled():
        return [path for path in home.path.glob("cache/**/*") if path.stat().st_size > 100_000]

    server = home.stdio()
    assert server.tools() == {} and compiled() == []
    home.drop("echo")
    assert list(eventually(server.tools)) == ["echo-echo"] and len(compiled()) == 1


def test_installing_again_changes_nothing_and_remove_takes_it_away(home, folder):
    plant(folder, {"note": "Plant tulips"})
    assert "toolyard grant files dir" in home.run("install", "builtin:files").stdout
    home.run("grant", "files", "dir", folder)
    before = home.config_text()
    home.run("install", "builtin:files")
    assert home.config_text() == before
    assert texts(home.call("files-read", {"path": "note"})) == ["Plant tulips"]
    home.run("remove", "files")
    assert "files" not in plugins(home)


def test_a_second_copy_has_its_own_name_and_grants(home, folder):
    plant(folder, {"note": "Plant tulips"})
    home.run("install", "builtin:files")
    home.run("install", "builtin:files", "--name", "notes", "--unlisted")
    home.run("grant", "notes", "dir", folder)
    assert texts(home.call("notes-read", {"path": "note"})) == ["Plant tulips"]
    assert home.call("files-read", {"path": str(folder / "note")})["isError"]
    assert set(home.stdio("--only", "files,notes").tools()) == {"files-read", "files-list", "files-search"}


@pytest.mark.parametrize("name", NAMES)
def test_an_older_plugin_keeps_the_name_and_gets_no_defaults(home, name):
    home.drop("echo", name).drop("echo", "plain")
    assert text(home.call(f"{name}-echo", {"text": "mine"}, "--only", name)) == "mine"
    older, plain = (json.loads(home.run("inspect", each, "--json").stdout) for each in [name, "plain"])
    assert (older["grants"], older["limits"]) == (plain["grants"], plain["limits"])
    refused = home.run("install", f"builtin:{name}", check=False)
    assert refused.returncode == 1 and "--name" in refused.stderr
    assert home.settings() == {}


def test_a_name_that_is_not_bundled_is_refused_with_those_that_are(home):
    refused = home.run("install", "builtin:file", check=False)
    assert refused.returncode == 1 and "files" in refused.stderr
    assert home.settings() == {}
