"""What is wrong is shown, and what is shown is not older than it says."""

import re

import pytest
from playwright.sync_api import expect

from support.dashboard_browser import card, press, rows, sign_in, skip_ahead, visit
from support.dashboard_session import only
from support.dashboard_sites import anywhere
from support.harness import eventually, save
from support.mcp_fixtures import tool
from support.postgres_server import query
from support.sandboxed import logged, read, toml
from support.stored_journal import segments


def refreshed_until(page, locator, words):
    """Another process's figures take a few seconds to arrive."""

    def is_shown():
        skip_ahead(page)
        return any(words in text for text in locator.all_inner_texts())

    eventually(is_shown)


def rewrite(home, old, new):
    if home.engine == "postgres":
        edit = "UPDATE journal_chunks SET bytes = convert_to(replace(convert_from(bytes, 'UTF8'), %s, %s), 'UTF8')"
        query(home.cluster, edit, [old, new])
        return
    [segment] = [path for path in segments(home) if old in path.read_text()]
    segment.write_text(segment.read_text().replace(old, new))


def test_the_overview_names_a_failing_tool_however_few_its_calls(home, page):
    tools = [tool(f"busy{number}") for number in range(11)]
    client = only(home.drop("puppet").drop("notes"), toml=f"[plugins.puppet]\nconfig.tools = {toml(tools)}\n").stdio()
    for listed in tools * 2:
        client.call(f"puppet-{listed['name']}")
    client.call("notes-list")
    client.stop()
    sign_in(page, home)
    expect(rows(card(page, "Failing tools"))).to_have_text([re.compile("^notes-list")])
    expect(rows(card(page, "Busiest tools"))).to_have_count(10)
    press(page, "Show all 12")
    expect(rows(card(page, "Busiest tools"))).to_have_count(12)


def test_the_figures_go_on_while_a_chart_or_a_link_has_the_focus(home, page):
    only(home.drop("echo")).call("echo-echo", {"text": "hi"})
    sign_in(page, home)
    chart, calls = card(page, "Calls and errors"), page.locator(".tiles dd").first
    for count, focused in enumerate([chart.get_by_role("img"), page.get_by_role("link", name="echo-echo")], 2):
        focused.focus()
        home.call("echo-echo", {"text": "hi"})
        refreshed_until(page, calls, str(count))
        expect(focused).to_be_focused()


@pytest.mark.engines("sqlite", "postgres")
def test_a_journal_that_is_damaged_while_a_page_is_open_stops_verifying(home, page):
    for name in ["first", "other"]:
        only(home.drop("echo", name)).call(f"{name}-echo", {"text": "hi"})
    sign_in(page, home, "receipts?tool=first-echo")
    main = page.get_by_role("main")
    expect(main).to_contain_text(re.compile(r"The journal verifies\. As of \d\d:\d\d"))
    # No check is due while the page's date stands still, so only the row itself can give the edit away.
    page.clock.set_fixed_time(0)
    rewrite(home, "first-echo", "first-edit")
    skip_ahead(page)
    expect(main).to_contain_text("The journal is damaged.")
    visit(page, "")
    expect(main).to_contain_text("The journal is damaged.")

    rewrite(home, "first-edit", "first-echo")
    page.clock.set_system_time("2100-01-01")
    visit(page, "receipts?tool=first-echo")
    expect(main).to_contain_text("The journal verifies.")
    rewrite(home, "other-echo", "other-edit")
    refreshed_until(page, main, "The journal is damaged.")


@anywhere
def test_a_broken_config_and_a_failed_refresh_are_shown_until_they_are_mended(home, page):
    sign_in(page, only(home.drop("echo")), "plugins")
    main, good = page.get_by_role("main"), home.config_text()
    save(home.path / "toolyard.toml", f"{good}\n[plugins.echo\n")
    refreshed_until(page, main, "toolyard.toml is broken")
    visit(page, "plugins/echo")
    expect(page.get_by_role("group", name="The problem")).to_contain_text(re.compile(r"toolyard.toml:\d+: "))
    save(home.path / "toolyard.toml", good)
    skip_ahead(page)
    expect(main).not_to_contain_text("toolyard.toml is broken")

    # This is what a proxy answers when the host behind it is away.
    for route, path in [("", "overview"), ("plugins", "plugins"), ("receipts", "receipts"), ("logs", "logs")]:
        visit(page, route)
        page.route(f"**/api/{path}*", lambda request: request.fulfill(status=502))
        skip_ahead(page)
        expect(page.get_by_role("alert")).to_have_text(re.compile(r"Not refreshed since \d.* status 502"))
        page.unroute_all()
        skip_ahead(page)
        expect(page.get_by_role("alert")).to_have_count(0)


def test_the_log_can_be_read_to_its_end(home, page):
    client = only(home.drop("puppet")).stdio()
    read(client, {"log": ["info", "the oldest", 1]})
    for _ in range(11):
        read(client, {"log": ["info", "a line", 100]})
    eventually(lambda: len(logged(home, "--kind", "plugin")) == 1101)
    sign_in(page, home, "logs?kind=plugin")
    for shown in [100, 200, 400, 800]:
        expect(rows(page)).to_have_count(shown)
        page.get_by_text("Show older").click()
    expect(rows(page).last).to_contain_text("the oldest")
    expect(page.get_by_text("The log keeps nothing older.")).to_be_visible()
