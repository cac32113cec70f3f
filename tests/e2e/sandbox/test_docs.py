"""The pages on grants, configuration and the Rust SDK say what the product does."""

import json
import re

import pytest

from support.doc_blocks import blocks, example, rows, run_script
from support.harness import ROOT, error
from support.outside_servers import Authority

GRANTS, CONFIGURATION, RUST = "docs/guides/grants.md", "docs/reference/configuration.md", "docs/guides/rust.md"


def test_the_commands_for_grants_work(home, origin, tmp_path):
    (tmp_path / "shop.db").touch()
    script = "\n".join(blocks(GRANTS, "sh")).replace("https://api.example.com", origin.url)
    run_script(
        script.replace("api.example.com", origin.url), home, tmp_path, {"HOME": str(tmp_path), "API_TOKEN": "t0ken"}
    )
    assert (tmp_path / "notes/ideas.md").read_text() == "Plant tulips"
    assert [seen.headers["authorization"] for seen in origin.seen] == ["Bearer t0ken"]
    assert home.settings()["plugins"]["collections"]["sql"].endswith("shop.db")
    denial = example(GRANTS, "text").strip().replace("api.example.com", origin.url)
    assert denial in error(home.call("fetch-page", {"url": origin.url}))["message"]


def test_the_sample_grants_load(home, tmp_path):
    (tmp_path / "notes").mkdir()
    Authority(home.path / "company-ca.pem")
    home.configure("\n".join(blocks(GRANTS, "toml")))
    tools = home.run("tools", "--only", "files,fetch", env={"HOME": str(tmp_path)}).stdout
    assert "files-write" in tools and "fetch-page" in tools


@pytest.mark.parametrize("config", blocks(CONFIGURATION, "toml"), ids=lambda text: text[:16])
def test_each_sample_config_loads(home, tmp_path, config):
    (tmp_path / "notes").mkdir()
    Authority(home.path / "company-ca.pem")
    home.drop("notes").drop("github").configure(config)
    tools = home.run("tools", "--only", "notes,github", env={"HOME": str(tmp_path)}).stdout
    assert "notes-add" in tools
    assert "github-open_issues" in tools


@pytest.mark.parametrize(
    ("page", "heading", "table"),
    [
        (CONFIGURATION, "Top level", ""),
        (CONFIGURATION, "`[plugins.<name>]`", "[plugins.echo]"),
        (CONFIGURATION, "`[plugins.<name>.limits]`", "[plugins.echo.limits]"),
        (CONFIGURATION, "`[limits]`", "[limits]"),
        (CONFIGURATION, "`[journal]`", "[journal]"),
        (CONFIGURATION, '`[sources."<prefix>"]`', '[sources."registry.example"]'),
        (CONFIGURATION, "`[cluster]`", "[cluster]"),
        (CONFIGURATION, "`[network]`", "[network]"),
        (CONFIGURATION, "`[http]`", "[http]"),
        (GRANTS, "Secrets", "[plugins.echo.secrets.token]"),
    ],
)
def test_every_key_is_documented(home, page, heading, table):
    complaint = home.configure(f"{table}\nunheard_of = 1\n").run("tools", check=False).stderr
    known = re.search(r"the keys here are ([\w, ]+)", complaint)[1].split(", ")
    assert sorted(key for row in rows(page, heading) for key in re.findall(r"`(\w+)`", row[0])) == sorted(known)


def test_the_example_of_instructions_reaches_a_client_in_order(home):
    config = example(CONFIGURATION, "toml instructions")
    server = home.drop("notes").configure(config).stdio("--only", "notes")
    first, heading, last = server.rpc("server/discover")["result"]["instructions"].split("\n\n")
    assert [first, last] == re.findall(r'"(.+)"', config) and "`notes-`" in heading


def test_the_documented_limits_are_the_defaults(home):
    def limits():
        return json.loads(home.run("inspect", "echo", "--json").stdout)["limits"]

    home.drop("echo")
    defaults, documented = limits(), rows(CONFIGURATION, "`[plugins.<name>.limits]`")
    home.configure("[plugins.echo.limits]\n" + "\n".join(f"{row[0]} = {row[1]}" for row in documented).replace("`", ""))
    assert limits() == defaults


def test_each_sdk_function_that_the_page_names_exists():
    named = re.findall(r"`(ask|changes|http|log|sql|testing)::(\w+)", (ROOT / RUST).read_text())
    assert named
    for module, function in named:
        files = [ROOT / f"sdk/rust/src/{module}.rs", *ROOT.glob(f"sdk/rust/src/{module}/*.rs")]
        assert any(re.search(rf"pub fn {function}\b", file.read_text()) for file in files), function
