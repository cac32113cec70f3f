"""The page on remote servers, and the settings that came with them, say what the product does."""

import json
import re
import tomllib

from support.doc_blocks import example, rows, run_script
from support.mcp_fixtures import tool
from support.sandboxed import configure
from support.upstream_servers import listed, upstream

PAGE, CONFIGURATION = "docs/guides/upstream.md", "docs/reference/configuration.md"


def shown(language, mock):
    return example(PAGE, language).replace("https://mcp.example.com", mock.origin)


def test_a_server_is_installed_called_and_given_a_token(home, mock, tmp_path):
    mock.pages = [[tool("search")]]
    assert "tracker-search" in run_script(shown("sh", mock), home, tmp_path)
    assert mock.requests("tools/call")[0].params["arguments"] == {"query": "login"}
    documented = tomllib.loads(shown("toml", mock))["plugins"]["tracker"]
    assert home.settings()["plugins"]["tracker"] == dict(list(documented.items())[:3])
    run_script(shown("sh token", mock), home, tmp_path, {"TRACKER_TOKEN": "t0ken"})
    home.call("tracker-search")
    assert mock.requests("tools/call")[1].headers["Authorization"] == "Bearer t0ken"


def test_nothing_is_written_if_no_server_answers(home, mock):
    mock.instead = lambda exchange: exchange.answer(b"<html>", **{"Content-Type": "text/html"})
    assert (home.run("install", mock.url, check=False).returncode, home.settings()) == (1, {})


def test_the_sample_settings_work(home, mock):
    mock.pages = [[tool("search"), tool("issues.close")]]
    tools = listed(home.configure(shown("toml", mock)).stdio("--only", "tracker"), "tracker")
    assert {name: "readOnlyHint" in it["annotations"] for name, it in tools.items()} == {"search": True, "close": False}
    assert tools["search"]["description"] in shown("toml", mock)


def test_the_sample_names_work(home):
    config = example(CONFIGURATION, "toml names")
    assert home.drop("notes").configure(config).stdio("--only", "notes").tools()["jot"]["description"] in config


def test_the_pages_limits_are_the_defaults(home, mock):
    def limits(**settings):
        configure(home, up=upstream(mock.url, **settings))
        return json.loads(home.run("inspect", "up", "--json").stdout)["limits"]

    settings = [[cell.strip('`"') for cell in row[:2]] for row in rows(PAGE, "Settings")]
    documented = {key.removeprefix("limits."): value for key, value in settings if key.startswith("limits.")}
    assert len(documented) == 2
    assert limits(limits=documented) == limits()


def test_every_key_of_oauth_is_documented(home):
    complaint = home.configure("[plugins.up.oauth]\nunheard_of = 1\n").run("tools", check=False).stderr
    known = re.search(r"the keys here are ([\w, ]+)", complaint)[1].split(", ")
    assert [row[0].strip("`") for row in rows(CONFIGURATION, "`[plugins.<name>.oauth]`")] == known
