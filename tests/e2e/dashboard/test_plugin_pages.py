"""Adding a plugin, granting it access, setting it up and trying it, in a browser."""

import json

from playwright.sync_api import expect

from support.dashboard_browser import card, confirm, drop_file, press, sign_in, visit
from support.dashboard_session import only
from support.harness import GUESTS, error, eventually


def saved(home, plugin):
    return home.settings()["plugins"].get(plugin, {})


def test_a_dropped_file_is_added_and_replaces_a_plugin_only_after_asking(home, page):
    sign_in(page, only(home))
    echo, notes = ((GUESTS / f"{name}.wasm").read_bytes() for name in ["echo", "notes"])
    drop_file(page, "my tool.wasm", echo)
    confirm(page, "Add")
    expect(card(page, "Tools")).to_contain_text("my-tool-echo")

    drop_file(page, "my-tool.wasm", notes)
    confirm(page, "Add")
    expect(page.get_by_role("dialog")).to_contain_text("will have all its grants")
    assert (home.path / "plugins/my-tool.wasm").read_bytes() == echo
    confirm(page, "Replace")
    expect(card(page, "Tools")).to_contain_text("my-tool-add")


def test_a_chosen_file_that_is_no_plugin_is_refused_with_the_reason(home, page):
    sign_in(page, only(home), "plugins")
    with page.expect_file_chooser() as chooser:
        press(page, "Add a plugin")
    chooser.value.set_files({"name": "letter.wasm", "mimeType": "text/plain", "buffer": b"Dear all"})
    press(page, "Add")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("not a WebAssembly file")
    assert list((home.path / "plugins").iterdir()) == []


def test_the_list_shows_each_state_and_follows_the_folder(home, page):
    (home.path / "plugins/broken.wasm").write_bytes(b"nothing")
    sign_in(page, only(home.drop("notes")), "plugins")
    home.drop("echo")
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
        confirm(page, "Grant")
        assert saved(home, "echo")[key] == expected
    expect(card(page, "Has").get_by_role("listitem")).to_have_count(4)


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
    press(page, "Save")
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_label("Config").fill("ttl_ms = 90000")
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_be_focused()
    assert saved(home, "puppet") == {"tools": {"allow": []}, "config": {"ttl_ms": 90000}}

    page.get_by_label("Serve only the allowed tools").uncheck()
    page.get_by_label("Denied tools").fill("puppet-{write,erase}")
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_be_focused()
    assert saved(home, "puppet")["tools"] == {"deny": ["puppet-{write,erase}"]}

    page.get_by_label("Source").fill(str(GUESTS / "echo.wasm"))
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_be_focused()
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


SCHEMA = """
[[plugins.puppet.config.tools]]
name = "order"
[plugins.puppet.config.tools.inputSchema]
type = "object"
required = ["item"]
[plugins.puppet.config.tools.inputSchema.properties]
item = { type = "string", description = "What to send" }
serial = { type = ["integer", "null"] }
weight = { type = "number" }
gift = { type = "boolean" }
size = { enum = ["small", 2] }
tags = { type = "array", items = { type = "string" } }
until = { anyOf = [{ type = "string" }, { type = "null" }] }
address = { type = "object", required = ["city"], properties = { city = { type = "string" } } }
unused = { type = "object", required = ["floor"], properties = { floor = { type = "integer" } } }
"""


def test_the_form_gives_each_argument_its_schemas_type(home, page):
    sign_in(page, only(home.drop("puppet"), toml=SCHEMA), "try")
    page.get_by_label("Tool", exact=True).select_option("puppet-order")
    expect(page.get_by_label("item")).to_have_accessible_description("What to send")
    typed = {"item": "7", "serial": str(2**53 + 1), "weight": "1.5", "tags": "a, b", "until": "2030", "city": "Oslo"}
    for label, value in typed.items():
        page.get_by_label(label).fill(value)
    page.get_by_label("gift").select_option("false")
    page.get_by_label("size").select_option("2")
    press(page, "Run")
    expect(page.get_by_role("alert")).to_have_text("tags must be JSON.")
    page.get_by_label("tags").fill('["a", "b"]')
    press(page, "Run")
    assert json.loads(page.get_by_role("group", name="Text", exact=True).inner_text()) == {
        "item": "7",
        "serial": 2**53 + 1,
        "weight": 1.5,
        "gift": False,
        "size": 2,
        "tags": ["a", "b"],
        "until": "2030",
        "address": {"city": "Oslo"},
    }

    [entry] = eventually(lambda: home.entries("--tool", "puppet-order"))
    assert entry["receipt"]["caller"] == "local"
    expect(card(page, "Receipt")).to_contain_text(entry["receipt"]["request_id"])

    page.get_by_label("Edit as JSON").check()
    page.get_by_label("Arguments as JSON").fill('{"item": 7}')
    press(page, "Run")
    expect(card(page, "Result")).to_contain_text("INVALID_ARGUMENTS")


def test_a_tool_that_needs_approval_runs_only_once_it_is_ticked(home, page):
    sign_in(page, only(home.drop("echo"), toml='[plugins.echo]\napprove = ["echo-echo"]\n'), "try/echo-echo")
    page.get_by_label("text").fill("hello")
    press(page, "Run")
    expect(card(page, "Result")).to_contain_text("APPROVAL_REQUIRED")
    page.get_by_label("I approve this call").check()
    press(page, "Run")
    expect(page.get_by_role("group", name="Text", exact=True)).to_have_text("hello")
