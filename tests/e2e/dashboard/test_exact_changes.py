"""A change does what its dialog says, and no more."""

import json

from playwright.sync_api import expect

from support.dashboard_browser import card, confirm, drop_file, fill_in, press, refused, sign_in, visit
from support.dashboard_session import only, saved
from support.dashboard_sites import anywhere
from support.harness import guest
from support.sandboxed import toml


def test_a_grant_takes_the_place_of_another_only_when_told_to_and_revoking_takes_one(home, page, tmp_path):
    for name in ["old", "new"]:
        (tmp_path / name).mkdir()
    dirs = [{"host": str(tmp_path / "old"), "guest": place} for place in ["/a", "/b", "/c"]]
    before = {"dirs": dirs, "sql": str(tmp_path / "app.db")}
    sign_in(page, only(home.drop("echo"), toml=f"[plugins]\necho = {toml(before)}\n"), "plugins/echo/access")
    press(page, "Add a grant")
    page.get_by_label("Kind").select_option("A database")
    expect(refused(page, "Grant")).to_contain_text("app.db")
    # A tick is for the grant that was refused, and not for one that is typed afterwards.
    page.get_by_label("Replace what it has").check()
    page.get_by_label("Kind").select_option("A folder")
    for place in ["a", "/a"]:
        fill_in(page, Folder=tmp_path / "new", Seen_as=place)
        expect(refused(page, "Grant")).to_contain_text(str(tmp_path / "old"))
    assert saved(home, "echo") == before
    page.get_by_label("Replace what it has").check()
    confirm(page, "Grant")

    press(card(page, "Has").get_by_role("listitem").filter(has_text="seen as /b"), "Revoke…")
    confirm(page, "Revoke")
    left = {(entry["host"], entry["guest"]) for entry in saved(home, "echo")["dirs"]}
    assert left == {(str(tmp_path / "new"), "/a"), (str(tmp_path / "old"), "/c")}


def test_what_would_stop_a_plugin_or_load_nothing_is_refused(home, page):
    sign_in(page, only(home.drop("notes")), "plugins/notes/access")
    before = home.config_text()
    for name in ["Notes", "upstream"]:
        drop_file(page, f"{name}.wasm", guest("echo"))
        expect(refused(page, "Add")).to_contain_text(name.lower())
        press(page, "Cancel")
    press(page, "Add a grant")
    page.get_by_label("Kind").select_option("Another plugin's database")
    fill_in(page.get_by_role("dialog"), Plugin="nobody")
    expect(refused(page, "Grant")).to_contain_text("nobody")

    visit(page, "plugins/notes/settings")
    for source, words in [("absent.wasm", "absent.wasm"), ("builtin:absent", "no bundled plugin")]:
        fill_in(page, Source=source)
        expect(refused(page, "Save")).to_contain_text(words)
    assert home.config_text() == before
    assert [path.name for path in (home.path / "plugins").iterdir()] == ["notes.wasm"]


def test_a_secret_is_replaced_only_when_told_to_and_becomes_what_its_form_shows(home, page):
    def value():
        return [path.read_text() for path in (home.path / "secrets").rglob("*") if path.is_file()]

    flags = ["--to", "api.example.com", "--header", "X-Key", "--format", "key {}", "--except", "/open/**"]
    only(home.drop("echo")).run("secret", "set", "echo", "token", *flags, input="first")
    sign_in(page, home, "plugins/echo/access")
    press(page, "Add a secret")
    fill_in(page, Name="token", Value="second", Sent_to="api.example.com", Or_query_parameter="key")
    expect(refused(page, "Save")).to_contain_text("token")
    assert value() == ["first"]
    page.get_by_label("Replace it").check()
    confirm(page, "Save")
    expect(card(page, "Secrets")).to_contain_text("as the query parameter key")
    assert value() == ["second"]

    kept = {"to": ["api.example.com"], "except": ["/open/**"]}
    for fields, hands_over, expected in [
        ({"Or_query_parameter": "", "Header": "X-Key"}, True, {"header": "X-Key", "hand_over": True}),
        ({"Header": ""}, False, {}),
    ]:
        press(page, "Replace…")
        fill_in(page, Value="third", **fields)
        page.get_by_label("Hand it to the program").set_checked(hands_over)
        confirm(page, "Save")
        assert saved(home, "echo")["secrets"]["token"] == kept | expected


@anywhere
def test_revoking_on_a_stale_page_spares_a_newer_key_of_that_name(home, page):
    only(home).key("laptop")
    sign_in(page, home, "keys")
    press(page, "Revoke…")
    home.run("key", "revoke", "laptop")
    token = home.key("laptop")
    expect(refused(page, "Revoke")).to_be_visible()
    [key] = json.loads(home.run("key", "list", "--json").stdout)
    assert key["id"] in token


def test_revoking_on_a_stale_page_spares_a_newer_database(home, page, tmp_path):
    only(home.drop("echo"), toml=f'[plugins.echo]\nsql = "{tmp_path / "old.db"}"\n')
    sign_in(page, home, "plugins/echo/access")
    press(page, "Revoke…")
    only(home, toml=f'[plugins.echo]\nsql = "{tmp_path / "new.db"}"\n')
    expect(refused(page, "Revoke")).to_be_visible()
    assert saved(home, "echo") == {"sql": str(tmp_path / "new.db")}
