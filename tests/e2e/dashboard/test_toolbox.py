"""A large API behind the toolbox, in a browser."""

import json

import pytest
from playwright.sync_api import expect

from support.dashboard_browser import card, confirm, fact, fill_in, press, rows, sign_in, visit
from support.dashboard_session import only, saved
from support.harness import error, receipt
from support.sdk_projects import BUILD_SECONDS

# It names no server, so the plugin wants a `base_url`, and can send nothing.
DESCRIPTION = {
    "openapi": "3.1.0",
    "info": {"title": "Shop", "version": "1"},
    "components": {"securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}}},
    "security": [{"key": []}],
    "paths": {f"/{n}": {"get": {"operationId": f"shelf_{n}", "summary": f"Reads aisle {n}"}} for n in range(1000)},
}


@pytest.mark.timeout(BUILD_SECONDS)
def test_an_unlisted_api_is_searched_and_the_toolboxs_calls_are_granted_and_traced(home, page, tmp_path):
    (described := tmp_path / "shop.json").write_text(json.dumps(DESCRIPTION))
    only(home.drop("echo")).run("install", f"openapi:{described}", "--unlisted")
    home.run("install", "builtin:toolbox")
    sign_in(page, home, "plugins")
    shop = page.get_by_role("link").filter(has=page.get_by_role("heading", name="shop"))
    expect(shop).to_contain_text("1,000 tools · unlisted")

    press(page, "Install a plugin")
    expect(page.get_by_role("dialog")).to_contain_text("openapi:FILE_OR_URL")
    fill_in(page, Source="builtin:files")
    confirm(page, "Install")
    page.get_by_role("dialog").get_by_role("link", name="Review its access").click()
    press(card(page, "Wants"), "Grant…")
    (folder := tmp_path / "notes").mkdir()
    fill_in(page, Folder=folder)
    confirm(page, "Grant")
    expect(card(page, "Wants").get_by_role("listitem")).to_have_text(["Read a foldergranted"])

    visit(page, "plugins/shop")
    expect(page.get_by_role("heading", level=1)).to_contain_text("unlisted")
    tools = card(page, "Tools").get_by_role("listitem")
    expect(tools).to_have_count(50)
    press(page, "Show all 1,000")
    expect(tools).to_have_count(1000)
    page.get_by_label("Search its tools").fill("987 AISLE")
    expect(tools).to_contain_text(["shop-shelf_987"])
    page.reload()
    expect(tools).to_have_count(1)
    visit(page, "plugins/shop/access")
    wants = card(page, "Wants").get_by_role("listitem")
    expect(wants).to_contain_text(["in the header X-Key", "The setting base_url in its configSettings"])

    def echo():
        return home.call("toolbox-call", {"name": "echo-echo", "arguments": {"text": "hello"}})

    visit(page, "plugins/toolbox/access")
    expect(card(page, "Has")).to_contain_text("Call any other plugin's tools, as its caller")
    press(card(page, "Has"), "Revoke…")
    confirm(page, "Revoke")
    assert error(echo())["code"] == "PERMISSION_DENIED"
    page.reload()
    press(card(page, "Recent denials"), "Grant…")
    fill_in(page.get_by_role("dialog"), Tools="echo-*")
    confirm(page, "Grant")
    assert saved(home, "toolbox")["calls"] == ["echo-*"]
    expect(card(page, "Has")).to_contain_text("Call the tools that match echo-*")

    parent = receipt(echo())["request_id"]
    visit(page, "receipts")
    press(page, "echo-echo")
    fact(page.get_by_role("dialog"), "Parent").get_by_role("link", name=parent).click()
    expect(page.get_by_role("searchbox")).to_have_value(parent)
    expect(rows(page)).to_have_count(2)
    expect(rows(page).filter(has_text="toolbox-call")).to_contain_text("ok")
