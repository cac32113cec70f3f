"""The overview, receipts, keys and logs, and what holds for every page, in a browser."""

import json
import re

import pytest
from playwright.sync_api import expect

from support.dashboard_browser import card, confirm, press, rows, sign_in, skip_ahead, visit
from support.dashboard_session import Session, only
from support.harness import eventually, receipt, request
from support.sandboxed import http


def test_an_empty_home_says_what_to_do_next(home, page):
    sign_in(page, only(home))
    expect(page.get_by_role("main")).to_contain_text("No calls in the last 24 hours")
    for route, advice in [
        ("plugins", "Drop a .wasm file"),
        ("try", "Add or enable a plugin first"),
        ("receipts?outcome=error", "Nothing matches"),
        ("approvals", "No call is waiting"),
        ("tasks", "No tasks"),
        ("keys", "Clients on stdio need none"),
        ("logs?kind=denial", "Nothing matches"),
        ("plugins/absent", "no such plugin"),
        ("nowhere", "There is no such page"),
    ]:
        visit(page, route)
        expect(page.get_by_role("main")).to_contain_text(advice)


def test_the_overview_charts_the_calls_of_a_stdio_client(home, page):
    client = only(home.drop("echo").drop("notes")).stdio()
    for _ in range(3):
        client.call("echo-echo", {"text": "hi"})
    client.call("notes-list")
    client.rpc("tools/call", {"name": "unknown-and-so-not-counted"})
    session = Session(home)
    eventually(lambda: session.get("overview").json()["totals"]["calls"] == 4)
    sign_in(page, home)
    for span, words in [("1h", "last hour"), ("7d", "last 7 days"), ("30d", "last 30 days"), ("24h", "last 24 hours")]:
        page.get_by_role("link", name=span, exact=True).click()
        expect(page.get_by_role("main")).to_contain_text(words)
        expect(page.get_by_role("main")).to_contain_text("25% of calls")
    expect(rows(card(page, "Busiest tools"))).to_have_text(
        [re.compile("^echo-echoecho30"), re.compile("^notes-listnotes11")]
    )
    for title in ["Calls and errors", "Latency"]:
        assert card(page, title).locator("path[d^=M]").count() >= 2

    chart = card(page, "Calls and errors")
    chart.get_by_role("img", name="arrow keys").focus()
    calls = 0
    # The calls may lie either side of the start of the newest step.
    for _ in range(2):
        calls += int(chart.locator("figcaption b").first.inner_text())
        page.keyboard.press("ArrowLeft")
    assert calls == 4


def test_the_overview_shows_security_findings_with_their_fixes(home, page):
    only(home).key("forever")
    sign_in(page, home)
    expect(card(page, "Security check").get_by_role("listitem").filter(has_text="forever").first).to_contain_text(
        "toolyard key"
    )


def test_receipts_arrive_live_and_can_be_searched_and_opened(home, page):
    client = only(home.drop("echo").drop("notes")).stdio()
    sign_in(page, home, "receipts")
    expect(page.get_by_role("main")).to_contain_text("The journal verifies.")
    call = receipt(client.call("echo-echo", {"text": "hi"}))
    eventually(lambda: home.entries("--tool", "echo-echo"))
    skip_ahead(page)
    page.get_by_role("button", name="echo-echo").focus()
    client.call("notes-list")
    skip_ahead(page)
    expect(rows(page).first).to_contain_text("PERMISSION_DENIED")
    expect(page.get_by_role("button", name="echo-echo")).to_be_focused()

    page.get_by_label("Outcome").select_option("error")
    expect(rows(page)).to_have_text([re.compile("notes-list")])
    page.get_by_label("Outcome").select_option("")
    page.get_by_role("searchbox").fill(call["request_id"])
    expect(rows(page)).to_have_text([re.compile("echo-echo")])
    page.reload()
    expect(rows(page)).to_have_count(1)
    press(page, "echo-echo")
    page.get_by_text("The whole entry").click()
    assert json.loads(page.get_by_role("group", name="The entry").inner_text())["receipt"] == call


def test_paging_back_skips_no_receipt_that_shares_a_millisecond(home, page):
    client = only(home.drop("echo")).stdio()
    calls = [request("tools/call", {"name": "echo-echo", "arguments": {"text": "hi"}}) for _ in range(120)]
    client.send(b"".join(json.dumps(call).encode() + b"\n" for call in calls))
    eventually(lambda: len(home.entries("--kind", "tool_call")) == 120)
    sign_in(page, home, "receipts?server=echo&outcome=ok")
    for shown in [50, 100]:
        expect(rows(page)).to_have_count(shown)
        press(page, "Show older")
    expect(rows(page)).to_have_count(120)
    expect(page.get_by_role("button", name="Show older")).to_have_count(0)


def test_damage_is_reported_before_and_after_it_is_acknowledged(home, page):
    only(home.drop("echo")).call("echo-echo", {"text": "hi"})
    [segment] = [path for path in (home.path / "data/journal").iterdir() if "echo-echo" in path.read_text()]
    segment.write_text(segment.read_text().replace("echo-echo", "echo-edit"))
    sign_in(page, home, "receipts")
    expect(page.get_by_role("main")).to_contain_text("The journal is damaged.")
    expect(page.get_by_role("group", name="Findings")).to_contain_text(segment.name)

    home.run("receipts", "acknowledge", "--reason", "<b>a slip</b>")
    page.reload()
    expect(page.get_by_role("main")).to_contain_text("The journal verifies, but for acknowledged damage.")
    acknowledged = page.get_by_role("group", name="Acknowledged damage")
    expect(acknowledged).to_contain_text(re.compile(f"{segment.name}.*<b>a slip</b>"))

    segment.unlink()
    page.reload()
    expect(page.get_by_role("group", name="Findings")).to_contain_text("this segment is missing")
    expect(acknowledged).to_contain_text("a slip")


def test_a_failed_write_shows_whether_it_had_taken_effect(home, page, origin):
    only(home.drop("puppet"), toml=f'[plugins.puppet]\nsql = true\nnet = ["{origin.url}"]\n')
    sign_in(page, home, "try/puppet-write")
    page.get_by_label("Edit as JSON").check()
    cases = {
        "changed nothing": ["trap"],
        "had taken effect": [{"sql": "CREATE TABLE t (a)"}, "trap"],
        "may have taken effect": [http("POST", origin.url), "trap"],
    }
    for words, steps in cases.items():
        page.get_by_label("Arguments as JSON").fill(json.dumps({"steps": steps}))
        press(page, "Run")
        expect(card(page, "Receipt")).to_contain_text(words)

    visit(page, "receipts?outcome=error")
    expect(rows(page)).to_have_text([re.compile(f"puppet-write {words}") for words in reversed(cases)])


def test_a_key_reaches_what_its_form_showed_until_it_is_revoked(home, page):
    server = only(home.drop("echo").drop("notes")).http()
    sign_in(page, home, "keys")
    press(page, "Create a key")
    reach = page.get_by_role("group", name="What it will reach")
    expect(reach).to_contain_text("it will reach 5 tools")
    page.get_by_label("Name").fill("laptop")
    page.get_by_label("Plugins").fill("notes, nots")
    page.get_by_label("Denied tools").fill("delete")
    expect(reach.locator(".warn")).to_have_count(2)
    for unmatched in ["nots", "delete"]:
        expect(reach.locator(".warn").filter(has_text=unmatched).first).to_be_visible()
    expect(reach).to_contain_text("Writes: notes-add, notes-delete")
    page.get_by_label("Plugins").fill("notes")
    page.get_by_label("Denied tools").fill("*-add, *-delete")
    expect(reach).to_contain_text("it will reach 2 tools")
    expect(reach.locator(".warn")).to_have_count(0)
    confirm(page, "Create")
    token = page.get_by_label("Token", exact=True).input_value()
    press(page, "Close")
    expect(rows(page)).to_contain_text("never *-add, *-delete")
    expect(rows(page)).to_contain_text("in 90 days")
    assert set(server.tools(token=token)) == {"notes-list", "notes-read"}

    press(page, "Revoke…")
    confirm(page, "Revoke")
    expect(page.get_by_role("main")).to_contain_text("No keys")
    eventually(lambda: server.status_for(token) == 401)


def test_logs_arrive_live_and_can_be_filtered(home, page):
    client = only(home.drop("puppet")).stdio()
    sign_in(page, home, "logs?server=puppet&kind=plugin")
    client.call(
        "puppet-read", {"steps": [{"log": ["info", "first", 1]}, {"log": ["warn", "second", 1]}, {"read": "/a"}]}
    )
    expect(rows(page)).to_have_text([re.compile("second"), re.compile("first")])
    page.get_by_role("searchbox").fill("first")
    expect(rows(page)).to_have_count(1)
    page.get_by_role("searchbox").fill("")
    page.get_by_label("Kind").select_option("denial")
    expect(rows(page)).to_have_text([re.compile("may not read /a")])


HTML = "<img src=x onerror=alert(1) class=planted><script class=planted>alert(2)</script>" + "w" * 90


@pytest.fixture
def marked_up(home):
    """A home where a plugin or caller has put HTML, and a very long word, wherever they can."""
    text = json.dumps(HTML)
    property = f"{{ description = {text}, enum = [{text}] }}"
    schema = f'{{ type = "object", properties = {{ {text} = {property}, raw = {{ type = "string" }} }} }}'
    tools = [f"{{ name = {name}, description = {text}, inputSchema = {schema} }}" for name in ['"markup"', text]]
    only(home.drop("puppet"), toml=f"[plugins.puppet]\nconfig.tools = [{', '.join(tools)}]\n")
    client = home.stdio("--admin")
    assert not client.call("yard-set_title", {"server": "puppet", "title": HTML[:44]}).get("isError")
    client.call("puppet-read", {"steps": [{"log": ["warn", HTML, 1]}, {"read": f"/{HTML}\u202e"}]})
    client.rpc("tools/call", {"name": HTML})
    client.call("puppet-read", {"steps": [{"fail": [HTML, HTML]}]})
    eventually(lambda: len(home.entries("--kind", "tool_call")) == 4)
    home.key("laptop", "--deny", "<img*")
    return home


def test_html_is_shown_as_text_and_fits_a_narrow_window(marked_up, page):
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, marked_up)
    routes = ["plugins/puppet", "plugins/puppet/access", "plugins/puppet/settings", "receipts", "logs", "keys"]
    for route in [*routes, "plugins", "", "try/puppet-markup"]:
        visit(page, route)
        expect(page.get_by_role("main")).to_contain_text("<img")
        expect(page.locator(".planted")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, route

    blocks = [{"type": "text", "text": HTML}, {"type": "resource_link", "name": HTML, "uri": "javascript:alert(3)"}]
    page.get_by_label("raw").fill(json.dumps({"content": blocks}))
    press(page, "Run")
    expect(page.get_by_role("group", name="Text", exact=True)).to_have_text(HTML)
    expect(page.locator(".planted, a[href^=javascript]")).to_have_count(0)

    visit(page, "plugins/puppet/access")
    assert "\u202e" not in card(page, "Recent denials").inner_text()


def test_the_keyboard_reaches_pages_and_dialogs(home, page):
    sign_in(page, only(home))
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Skip to content")).to_be_focused()
    for key in ["Tab"] * 7 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.get_by_role("heading", name="Keys", level=1)).to_be_focused()
    for key in ["Tab", "Enter", "Escape"]:
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Create a key")).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.type("laptop\n")
    expect(page.get_by_label("Token", exact=True)).to_be_focused()


def test_the_theme_follows_the_system_until_it_is_switched(home, page):
    def is_dark():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 128

    sign_in(page, only(home))
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    press(page, "Switch theme")
    page.reload()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    assert not is_dark()


def test_signing_out_shows_how_to_sign_in(home, page):
    sign_in(page, only(home))
    assert page.evaluate("document.cookie") == ""
    press(page, "Sign out")
    expect(page.get_by_role("main")).to_contain_text("toolyard dashboard")
    page.reload()
    expect(page.get_by_role("main")).to_contain_text("toolyard dashboard")


def test_the_page_says_when_the_host_has_stopped(home, page):
    sign_in(page, only(home), "keys").kill()
    skip_ahead(page)
    expect(page.get_by_role("alert")).to_contain_text("The host does not answer")
