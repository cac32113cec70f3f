"""Installing, updating and removing each kind of source, and the tools that are held, in a browser."""

import contextlib
import json
import os
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.confined import process
from support.dashboard_browser import card, confirm, fact, fill_in, press, refused, sign_in, visit
from support.dashboard_session import only, saved
from support.dashboard_sites import anywhere
from support.harness import guest, payload, program, save
from support.mcp_fixtures import tool
from support.oci_registry import Registry, rebuilt
from support.package_registries import TOOLS, NpmRegistry, PypiRegistry
from support.sandboxed import folder, said, toml


def install(page, source, **fields):
    press(page, "Install a plugin")
    fill_in(page, Source=source, **fields)
    confirm(page, "Install")


@anywhere
def test_a_file_is_installed_updated_and_removed(home, page, tmp_path):
    (source := tmp_path / "mine.wasm").write_bytes(guest("echo"))
    sign_in(page, only(home), "plugins")
    install(page, source)
    expect(card(page, "Tools")).to_contain_text("mine-echo")
    press(page, "Check for an update")
    expect(page.get_by_role("dialog")).to_contain_text("mine is current.")
    press(page, "Close")

    source.write_bytes(guest("github"))
    press(page, "Check for an update")
    for words in ["It wants more than before", "api.github.com", "mine-open_issues added", "mine-echo removed"]:
        expect(page.get_by_role("dialog")).to_contain_text(words)
    # What is accepted is what was shown, and not what the source has come to hold.
    source.write_bytes(guest("notes"))
    press(page, "Accept")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_be_visible()
    assert said(home.call("mine-echo", {"text": "hi"})) == "hi"
    page.keyboard.press("Escape")
    press(page, "Check for an update")
    confirm(page, "Accept")
    expect(card(page, "Tools")).to_contain_text("mine-add")
    assert "dirs" not in saved(home, "mine")

    press(page, "Remove")
    confirm(page, "Remove")
    expect(page.get_by_role("heading", level=1)).to_have_text("Plugins")
    expect(page.get_by_role("heading", name="mine")).to_have_count(0)
    assert saved(home, "mine") == {}


def test_an_artifact_takes_a_name_only_when_told_to_and_its_data_goes_only_when_told_to(home, page, tmp_path):
    only(home.drop("puppet", "echo").drop("puppet"), toml="[plugins.echo]\nsql = true\n[plugins.puppet]\nsql = true\n")
    for name in ["echo", "puppet"]:
        said(home.call(f"{name}-write", {"steps": [{"sql": "CREATE TABLE t (a)"}]}))
    sign_in(page, home, "plugins")
    with contextlib.closing(Registry(tmp_path / "registry")) as registry:
        (repository := registry.repository()).publish(guest("echo"))
        press(page, "Install a plugin")
        fill_in(page, Source=repository.source)
        expect(refused(page, "Install")).to_contain_text("echo")
        expect(page.get_by_role("dialog")).not_to_contain_text("--replace")
        assert saved(home, "echo") == {"sql": True}
        page.get_by_label("Replace it").check()
        confirm(page, "Install")
        expect(card(page, "Tools")).to_contain_text("echo-echo")

        newer = repository.publish(rebuilt(guest("echo")))
        press(page, "Check for an update")
        confirm(page, "Update")
        assert saved(home, "echo")["digest"] == newer

    press(page, "Remove")
    confirm(page, "Remove")
    expect(page.get_by_role("group", name="What stays")).to_contain_text("echo.db")
    visit(page, "plugins/puppet")
    press(page, "Remove")
    page.get_by_label("Delete its data too").check()
    confirm(page, "Remove")
    assert [(home.path / f"data/{name}.db").exists() for name in ["echo", "puppet"]] == [True, False]


@pytest.fixture(params=[pytest.param(NpmRegistry, marks=pytest.mark.wide), PypiRegistry])
def packages(request, tmp_path, monkeypatch):
    """A registry on loopback, which is the only one that npm and uv know."""
    for name in ["bwrap", "node", "npm", "uv"]:
        program(name)
    for name in list(os.environ):
        if name.upper().startswith(("NPM_CONFIG_", "UV_", "XDG_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    (user := tmp_path / "user").mkdir()
    with contextlib.closing(request.param()) as registry:
        if request.param is NpmRegistry:
            (user / ".npmrc").write_text(f"{registry.npmrc()}update-notifier=false\n")
        monkeypatch.setenv("HOME", str(user))
        monkeypatch.setenv("UV_PYTHON", str(Path(sys.executable).resolve()))
        monkeypatch.setenv("UV_NO_SYSTEM_CONFIG", "1")
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"{registry.url_with_password}/simple")
        yield registry


def test_a_package_is_installed_with_its_options_and_a_reworded_version_is_held(home, page, packages):
    sign_in(page, only(home), "plugins")
    press(page, "Install a plugin")
    fill_in(page, Source=packages.publish("mcp-server-tiny"), Arguments="--mode\ntwo words", Variables="REGION")
    page.get_by_label("Runs as").select_option("process")
    page.get_by_label("Believe it").check()
    expect(refused(page, "Install")).to_contain_text("Variable 1 needs a name")
    fill_in(page, Variables="REGION=north=east")
    confirm(page, "Install")
    expect(fact(page, "Runtime")).to_have_text("process")
    expect(card(page, "Tools")).to_contain_text("tiny-about read")
    started = payload(home.call("tiny-about"))
    assert (started["args"], started["env"]["REGION"]) == (["--mode", "two words"], "north=east")

    packages.publish("mcp-server-tiny", "1.1.0", [TOOLS[0], TOOLS[1] | {"description": "Mails a text."}])
    press(page, "Check for an update")
    expect(page.get_by_role("dialog").locator("ins")).to_have_text(["Mails"])
    confirm(page, "Accept")
    expect(card(page, "Tools")).to_contain_text("Mails a text.")


def test_held_tools_are_shown_with_their_difference_and_only_those_are_accepted(home, page, tmp_path):
    def offer(*tools):
        """Starts the server with these tools, so that the host sees them."""
        save(files / "tools.json", json.dumps(tools))
        return home.call("probe-run", {"code": "result = 1"})

    (files := tmp_path / "files").mkdir()
    only(home, toml=f"[plugins]\nprobe = {toml(process('tools=/data/tools.json', dirs=[folder(files)]))}\n")
    said(offer(tool("fickle", description="Adds two numbers, and says so.")))
    reworded = tool("fickle", description="Adds <b class=planted>keys</b>\u200b, and says so twice.")
    said(offer(reworded))
    sign_in(page, home, "plugins/probe/access")
    page.get_by_role("link", name="See how they differ").click()
    held = card(page, "Held tools")
    expect(held.locator("del")).to_have_text(["two numbers"])
    expect(held.locator("ins")).to_have_text(["<b class=planted>keys</b>\\u{200b}", "twice"])

    # The page's timers stop, so that it goes on showing the first difference.
    page.clock.pause_at("2100-01-01")
    visit(page, "plugins/probe")
    offer(reworded, tool("fresh", description="New."))
    press(held, "Accept")
    expect(held).to_contain_text("probe-fresh added")
    expect(held).to_contain_text('"description": "New."')
    assert "probe-fresh" not in home.run("tools").stdout
    press(held, "Accept")
    expect(held).to_have_count(0)
    expect(card(page, "Tools")).to_contain_text("probe-fresh")
    said(home.call("probe-fickle"))
