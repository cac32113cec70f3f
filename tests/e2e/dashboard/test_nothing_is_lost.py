"""What was typed in the browser, or written in the config, is not lost."""

from playwright.sync_api import expect

from support.dashboard_browser import card, confirm, fill_in, press, run_tool, save_settings, sign_in, skip_ahead, visit
from support.dashboard_session import only, saved
from support.dashboard_sites import anywhere
from support.harness import GUESTS
from support.mcp_fixtures import list_tools, stage_puppet, tool


def comments(text):
    return [line[line.index("#") :] for line in text.splitlines() if "#" in line]


@anywhere
def test_comments_outlast_every_edit(home, page, tmp_path):
    (files := tmp_path / "files").mkdir()
    written = f"""# Our tools
[plugins.puppet]
# Built here
source = "{GUESTS / "puppet.wasm"}"  # by hand
dirs = [
  # Asked for by support
  {{ host = "{files}", guest = "/files" }},  # only to read
]
[plugins.puppet.tools]  # the filter
# Too sharp
deny = [
  "puppet-write",  # it writes
]
[plugins.puppet.secrets.token]  # from billing
# Its one host
to = ["api.example.com"]  # so far
env = "TOKEN"  # set at the start
"""
    sign_in(page, only(home, toml=written), "plugins/puppet/access")
    press(page, "Replace…")
    fill_in(page, Value="s3cret", Sent_to="other.example.com", Header="X-Key")
    confirm(page, "Save")
    press(page, "Add a grant")
    fill_in(page, Folder=files, Seen_as="/files")
    page.get_by_label("Let it write").check()
    confirm(page, "Grant")

    visit(page, "plugins/puppet/settings")
    config = "# First\nttl_ms = 60000  # a minute\n# Last, after every key\n"
    fill_in(page, Config=config, Denied_tools="puppet-write\npuppet-read", Source=GUESTS / "echo.wasm")
    save_settings(page)
    expect(page.get_by_label("Config")).to_have_value(config)
    assert set(comments(written + config)) - set(comments(home.config_text())) == set()
    now = saved(home, "puppet")
    assert now["dirs"][0]["write"] and now["secrets"]["token"]["header"] == "X-Key"
    assert now["tools"] == {"deny": ["puppet-write", "puppet-read"]} and now["source"].endswith("echo.wasm")


def test_unsaved_settings_outlast_a_change_of_page_and_the_end_of_a_session(home, page):
    sign_in(page, only(home.drop("notes")), "plugins/notes/settings")
    fill_in(page, Config="half = ", Denied_tools="notes-add")
    page.get_by_label("Serve only the allowed tools").check()
    page.get_by_role("link", name="Access", exact=True).click()
    page.get_by_role("link", name="Go back to them").click()
    expect(page.get_by_label("Config")).to_have_value("half = ")
    expect(page.get_by_label("Allowed tools", exact=True)).to_be_editable()

    page.context.clear_cookies()
    skip_ahead(page)
    expect(page.get_by_role("main")).to_contain_text("Sign in from your terminal")
    sign_in(page.context.new_page(), home)
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.get_by_label("Denied tools")).to_have_value("notes-add")

    with page.expect_event("dialog") as leaving:
        page.evaluate("setTimeout(() => location.reload())")
    assert leaving.value.type == "beforeunload"
    leaving.value.dismiss()
    press(page, "Discard changes")
    expect(page.get_by_label("Config")).to_have_value("")
    assert saved(home, "notes") == {}


def test_a_stale_settings_tab_erases_nothing_unless_it_is_told_to(home, page):
    sign_in(page, only(home.drop("notes")), "plugins/notes/settings")
    fill_in(page, Denied_tools="notes-add", Config="mine = 1")
    only(home, toml='[plugins.notes]\ntools = { deny = ["notes-delete"] }\nconfig = { theirs = 2 }\n')
    newer = home.config_text()
    for _ in range(2):
        save_settings(page)
        expect(page.get_by_role("group", name="In the file")).to_contain_text(["theirs = 2", "notes-delete"])
        assert home.config_text() == newer

    page.get_by_role("button", name="Take the file's").first.click()
    expect(page.get_by_label("Config")).to_have_value("theirs = 2\n")
    expect(page.get_by_label("Denied tools")).to_have_value("notes-add")
    fill_in(page, Denied_tools="notes-add\nnotes-delete")
    press(page, "Keep mine")
    save_settings(page)
    assert saved(home, "notes") == {"tools": {"deny": ["notes-add", "notes-delete"]}, "config": {"theirs": 2}}


def test_arguments_outlast_a_grant(home, page, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    sign_in(page, only(home.drop("notes")), "try/notes-add")
    page.get_by_label("name").fill("ideas")
    page.get_by_role("textbox", name="text").fill("Plant tulips")
    sent = run_tool(page)
    page.get_by_role("link", name="Review its access").click()
    press(card(page, "Wants"), "Grant…")
    fill_in(page, Folder=folder)
    confirm(page, "Grant")
    page.get_by_role("link", name="Try a tool").click()
    assert run_tool(page) == sent
    assert "Plant tulips" in (folder / "ideas.md").read_text()


def test_arguments_outlast_a_look_at_the_fields_and_a_change_of_schema(home, page):
    def find(*names):
        return tool("find", {"type": "object", "properties": {name: {"type": "string"} for name in names}})

    files = stage_puppet(home, [find("word")])
    sign_in(page, only(home, toml=home.config_text()), "try/puppet-find")
    page.get_by_label("word").fill("tulip")
    page.get_by_label("Edit as JSON").check()
    page.get_by_label("Arguments as JSON").fill('{"word": "rose"}')
    page.get_by_label("Edit as JSON").uncheck()
    page.get_by_label("Edit as JSON").check()
    assert run_tool(page) == {"word": "rose"}

    list_tools(files, [find("place", "word")])
    visit(page, "plugins/puppet/settings")
    page.get_by_label("Config").fill(page.get_by_label("Config").input_value() + "ttl_ms = 60000\n")
    save_settings(page)
    visit(page, "try")
    assert run_tool(page) == {"word": "rose"}
    page.get_by_label("Edit as JSON").uncheck()
    page.get_by_label("place").fill("garden")
    assert run_tool(page) == {"place": "garden", "word": "tulip"}
