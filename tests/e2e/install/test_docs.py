"""The page on installing plugins says what the product does."""

import json
import re
import shutil
import tomllib

from support.doc_blocks import blocks, named_rows, run_script
from support.harness import GUESTS, ROOT, guest
from support.oci_registry import OFFLINE, Repository, refusal

PAGE = "docs/guides/installing.md"


def test_the_commands_work(home, registry, cosign, tmp_path):
    shutil.copy(GUESTS / "notes.wasm", tmp_path)
    script = "\n".join(blocks(PAGE, "sh")).replace("registry.example", registry.host)
    assert all(flag in line for line in re.findall("cosign sign.*", script) for flag in OFFLINE)
    printed = run_script(script, home, tmp_path, cosign.env | {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"})
    assert "valid signature" in printed and cosign.fence.seen == []
    assert (tmp_path / "my-notes/shopping.md").read_text() == "milk\n"
    assert "notes" not in home.settings().get("plugins", {})
    assert [source["public_key"].split("/")[0] for source in home.settings()["sources"].values()] == ["trusted"]


def test_the_sources_example_covers_what_the_page_says(home, registry, cosign):
    [example] = blocks(PAGE, "toml")
    shutil.copy(cosign.key.public, home.path / "acme.pub")
    home.configure(example.replace("registry.example", registry.host))
    covered, beside = (Repository(registry, f"{owner}/echo") for owner in ["acme", "acme-labs"])
    for repository in [covered, beside]:
        repository.publish(guest("echo"))
    assert "not signed" in refusal(home, "install", covered.source)
    home.run("install", beside.source)
    [pinned] = blocks(PAGE, "toml pin")
    assert home.settings()["plugins"]["echo"].keys() == tomllib.loads(pinned)["plugins"]["notes"].keys()


def test_every_member_of_a_report_is_documented(home):
    home.run("install", GUESTS / "echo.wasm")
    [report] = json.loads(home.run("update", "--json").stdout)["updates"]
    assert report.keys() == named_rows(PAGE, "The report").keys()


def test_every_option_is_documented(home):
    def options(command):
        return set(re.findall(r"(?m)^ +(--[\w-]+)", home.run(command, "-h").stdout.split("Global options")[0]))

    named = set(re.findall(r"`(--[\w-]+)", (ROOT / PAGE).read_text()))
    assert named == set().union(*map(options, ["install", "push", "remove", "update"]))
