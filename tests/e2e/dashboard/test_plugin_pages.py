"""Adding a plugin, granting it access and setting it up, in a browser."""

from playwright.sync_api import expect

from support.dashboard_browser import (
    card,
    confirm,
    drop_file,
    press,
    refused,
    save_settings,
    sign_in,
    skip_ahead,
    visit,
)
from support.dashboard_session import only, saved
from support.dashboard_sites import anywhere
from support.harness import GUESTS, error, eventually
from support.sandboxed import toml


def test_a_dropped_file_is_added_and_replaces_a_plugin_only_after_asking(home, page):
    sign_in(page, only(home))
    echo, notes = ((GUESTS / f"{name}.wasm").read_bytes() for name in ["echo", "notes"])
    drop_file(page, "my tool.wasm", echo)
    confirm(page, "Add")
    expect(card(page, "Tools")).to_contain_text("my-tool-echo")

    drop_file(page, "my-tool.wasm", notes)
    expect(refused(page, "Add")).to_contain_text("my-tool")
    assert (home.path / "plugins/my-tool.wasm").read_bytes() == echo
    page.get_by_label("Replace it, and give the new code its grants").check()
    confirm(page, "Add")
    expect(card(page, "Tools")).to_contain_text("my-tool-add")


def test_a_chosen_file_that_is_no_plugin_is_refused_with_the_reason(home, page):
    sign_in(page, only(home), "plugins")
    with page.expect_file_chooser() as chooser:
        press(page, "Add a file")
    chooser.value.set_files({"name": "letter.wasm", "mimeType": "text/plain", "buffer": b"Dear all"})
    press(page, "Add")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("not a WebAssembly file")
    assert list((home.path / "plugins").iterdir()) == []


def test_the_list_shows_each_state_and_follows_the_folder(home, page):
    (home.path / "plugins/broken.wasm").write_bytes(b"nothing")
    sign_in(page, only(home.drop("notes")), "plugins")
    home.drop("echo")
    skip_ahead(page)
    for name, words in [("broken", "failed"), ("commerce", "disabled"), ("notes", "wants access"), ("echo", "1 tool")]:
        expect(page.get_by_role("link").filter(has=page.get_by_role("heading", name=name))).to_contain_text(words)


def test_a_denial_is_granted_after_choosing_a_folder_and_can_be_revoked(home, page, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    sign_in(page, only(home.drop("notes")), "try/notes-add")
    page.get_by_label("name").fill("ideas")
    page.get_by_label("text").fill("Plant tulips")
    press(page, "Run")
    expect(card(page, "Result")).to_contain_text("PERMISSION_DENIED")
    page.get_by_role("link", name="Review its access").click()
    expect(card(page, "Wants")).to_contain_text("Read and write a folder, seen as /notes")

    press(card(page, "Recent denials"), "Grant…")
    page.get_by_label("Folder").fill(str(home.path))
    press(page, "Grant")
    expect(page.get_by_role("alert")).to_contain_text(str(home.path))
    page.get_by_label("Folder").fill(str(folder))
    expect(page.get_by_role("dialog")).to_contain_text(f"Read and write {folder}, seen as /notes")
    assert saved(home, "notes") == {}
    confirm(page, "Grant")
    expect(card(page, "Wants")).to_contain_text("granted")
    expect(card(page, "Recent denials")).to_contain_text("granted")
    assert not home.call("notes-add", {"name": "ideas", "text": "Plant tulips"}).get("isError")

    press(card(page, "Has"), "Revoke…")
    confirm(page, "Revoke")
    expect(card(page, "Has")).to_contain_text("No grants")
    assert error(home.call("notes-list"))["code"] == "PERMISSION_DENIED"


def test_a_stray_enter_grants_nothing(home, page):
    sign_in(page, only(home.drop("github")), "plugins/github/access")
    press(card(page, "Wants"), "Grant…")
    expect(page.get_by_role("dialog")).to_contain_text("Send requests to api.github.com")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert saved(home, "github") == {}


def test_each_kind_of_grant_can_be_added(home, page, tmp_path):
    (folder := tmp_path / "files").mkdir()
    sign_in(page, only(home.drop("echo"), toml="[plugins.other]\nsql = true\n").drop("echo", "other"))
    visit(page, "plugins/echo/access")
    for kind, fields, key, expected in [
        ("A folder", {"Folder": str(folder), "Seen as": "/in"}, "dirs", [{"host": str(folder), "guest": "/in"}]),
        ("A host on the network", {"Host": "*.example.com"}, "net", ["*.example.com"]),
        ("A database", {}, "sql", True),
        ("Another plugin's database", {"Plugin": "other"}, "sql", {"share": "other"}),
        ("The client's model", {}, "sampling", True),
    ]:
        press(page, "Add a grant")
        page.get_by_label("Kind").select_option(kind)
        for label, value in fields.items():
            page.get_by_role("dialog").get_by_label(label, exact=True).fill(value)
        if kind == "Another plugin's database":
            press(page, "Grant")
            page.get_by_label("Replace what it has").check()
        confirm(page, "Grant")
        assert saved(home, "echo")[key] == expected
    expect(card(page, "Has").get_by_role("listitem")).to_have_count(4)


@anywhere
def test_every_way_to_name_a_database_is_shown_and_can_be_revoked(home, page):
    cases = {
        "variable": ({"env": "SHOP_URL"}, "PostgreSQL database whose URL is in the variable SHOP_URL"),
        "file": ({"file": "shop.url"}, "PostgreSQL database whose URL is in the file shop.url"),
        "url": ("postgres://ann:s3cret@127.0.0.1:1/shop", "PostgreSQL database at postgres://ann"),
        "path": (str(home.path.with_name("shop.db")), "shop.db"),
    }
    for name in cases:
        home.drop("echo", name)
    only(home, toml="".join(f"[plugins.{name}]\nsql = {toml(sql)}\n" for name, (sql, _) in cases.items()))
    sign_in(page, home)
    for name, (_, words) in cases.items():
        visit(page, f"plugins/{name}/access")
        expect(card(page, "Has")).to_contain_text(words)
        expect(page.get_by_role("main")).not_to_contain_text("s3cret")
        press(page, "Revoke…")
        confirm(page, "Revoke")
        assert not saved(home, name).get("sql")


def test_a_rule_that_matches_no_tool_is_warned_of_before_it_is_saved(home, page):
    sign_in(page, only(home.drop("notes")), "plugins/notes/settings")
    warnings = page.get_by_role("group", name="Rules that match nothing").locator(".warn")
    page.get_by_label("Denied tools").fill("erase")
    expect(warnings).to_contain_text(["erase"])
    page.get_by_label("Denied tools").fill("notes-delete")
    expect(warnings).to_have_count(0)
    page.get_by_label("Serve only the allowed tools").check()
    page.get_by_label("Allowed tools", exact=True).fill("notes-list\nnote-*")
    expect(warnings).to_contain_text(["note-*"])
    assert saved(home, "notes") == {}


def test_a_secret_can_be_set_and_removed_but_not_read(home, page):
    sign_in(page, only(home.drop("github")), "plugins/github/access")
    press(card(page, "Wants"), "Set…")
    page.get_by_label("Value").fill("s3cret-value")
    page.get_by_label("Sent to").fill("api.example.com")
    confirm(page, "Save")
    expect(card(page, "Secrets")).to_contain_text("sent to api.example.com")
    assert [path.read_text() for path in (home.path / "secrets").rglob("*") if path.is_file()] == ["s3cret-value"]

    press(page, "Replace…")
    expect(page.get_by_label("Value")).to_have_value("")
    press(page, "Cancel")
    press(page, "Remove…")
    confirm(page, "Remove")
    expect(card(page, "Secrets")).to_contain_text("No secrets")


def test_settings_save_only_what_was_edited(home, page):
    only(home.drop("puppet"), toml="[plugins.puppet]\ntools = { allow = [] }\nconfig = { ttl_ms = 60000 }\n")
    sign_in(page, home, "plugins/puppet/settings")
    expect(page.get_by_label("Config")).to_have_value("ttl_ms = 60000\n")
    page.get_by_label("Config").fill("ttl_ms = ")
    expect(refused(page, "Save")).to_be_visible()
    page.get_by_label("Config").fill("ttl_ms = 90000")
    save_settings(page)
    assert saved(home, "puppet") == {"tools": {"allow": []}, "config": {"ttl_ms": 90000}}

    page.get_by_label("Serve only the allowed tools").uncheck()
    page.get_by_label("Denied tools").fill("puppet-{write,erase}")
    save_settings(page)
    assert saved(home, "puppet")["tools"] == {"deny": ["puppet-{write,erase}"]}

    page.get_by_label("Source").fill(str(GUESTS / "echo.wasm"))
    save_settings(page)
    page.get_by_role("link", name="Tools", exact=True).click()
    expect(card(page, "Tools")).to_contain_text("puppet-echo")


def test_disabling_takes_the_tools_from_a_stdio_client(home, page):
    client = only(home.drop("echo")).stdio()
    sign_in(page, home, "plugins/echo")
    for verb, state, is_served in [("Disable", "disabled", False), ("Enable", "running", True)]:
        press(page, verb)
        confirm(page, verb)
        expect(page.get_by_role("heading", level=1)).to_contain_text(state)
        eventually(lambda is_served=is_served: ("echo-echo" in client.tools()) == is_served)
