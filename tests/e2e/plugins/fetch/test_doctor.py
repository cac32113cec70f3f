"""`doctor` names a caller who can both read files and reach any host. Nothing is fetched here."""

import pytest


def callers_named(home):
    found = [finding for finding in home.findings() if finding["check"] == "files_and_any_host"]
    assert all(finding["severity"] == "warning" for finding in found)
    return {finding["message"].split(" can read files through files and")[0] for finding in found}


@pytest.fixture
def folder(home, tmp_path):
    for plugin in ["files", "fetch"]:
        home.run("install", f"builtin:{plugin}")
    (folder := tmp_path / "private").mkdir()
    return folder


def test_it_takes_both_a_folder_and_any_host(home, folder):
    home.run("grant", "fetch", "net", "*")
    assert callers_named(home) == set()
    home.run("grant", "files", "dir", folder)
    assert callers_named(home) == {"a client on stdio"}
    home.run("grant", "fetch", "net", "*", "--revoke")
    home.run("grant", "fetch", "net", "*.example.com")
    assert callers_named(home) == set()


def test_only_the_keys_that_reach_both_are_named(home, folder):
    home.run("grant", "fetch", "net", "*")
    home.run("grant", "files", "dir", folder)
    home.key("everything")
    home.key("both", "--servers", "files,fetch")
    home.key("reader", "--servers", "files")
    home.key("denied", "--deny", "fetch-*")
    assert callers_named(home) == {"a client on stdio", "the key `everything`", "the key `both`"}
