"""Try a tool sends what its form shows, and shows what came of it."""

import json

from playwright.sync_api import expect

from support.dashboard_browser import card, press, refused, run_tool, sign_in, visit
from support.dashboard_session import only
from support.dashboard_sites import anywhere
from support.harness import eventually
from support.mcp_fixtures import tool
from support.sandboxed import folder, toml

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


def test_what_is_typed_is_text_unless_it_is_json_of_a_type_that_is_allowed(home, page):
    cases = {
        "filter": ({"type": ["string", "object", "null"]}, "123", "123"),
        "flag": ({"type": ["string", "array"]}, "true", "true"),
        "operator": ({"type": ["string", "object"]}, '{"gte": 3}', {"gte": 3}),
        "row": ({"type": ["string", "number"]}, "123", 123),
        "quoted": ({"type": ["string", "number"]}, '"123"', "123"),
        "fraction": ({"type": ["string", "integer"]}, "1.5", "1.5"),
        "either": ({"oneOf": [{"type": "string"}, {"type": "array"}]}, "123", "123"),
        "referred": ({"$ref": "#/$defs/code"}, "123", "123"),
        "optional": ({"anyOf": [{"$ref": "#/$defs/code"}, {"type": "null"}]}, "123", "123"),
        "anything": ({}, "123", 123),
    }
    properties = {name: schema for name, (schema, _, _) in cases.items()} | {"tree": {"$ref": "#/$defs/tree"}}
    tree = {"type": "object", "properties": {"branch": {"$ref": "#/$defs/tree"}}}
    schema = {"type": "object", "properties": properties, "$defs": {"code": {"type": "string"}, "tree": tree}}
    only(home.drop("puppet"), toml=f"[plugins.puppet]\nconfig.tools = {toml([tool('find', schema)])}\n")
    sign_in(page, home, "try/puppet-find")
    for name, (_, typed, _) in cases.items():
        page.get_by_label(name).fill(typed)
    expect(page.locator(".field", has=page.get_by_label("filter"))).to_contain_text('Sent as "123"')
    assert run_tool(page) == {name: sent for name, (_, _, sent) in cases.items()}
    expect(card(page, "Result").locator(".badge")).to_have_text("ok")


@anywhere
def test_a_blank_required_string_is_not_sent_and_a_refusal_takes_the_last_result_away(home, page, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    only(home.drop("notes"), toml=f"[plugins.notes]\ndirs = {toml([folder(notes, True, '/notes')])}\n")
    sign_in(page, home, "try/notes-add")
    page.get_by_label("name").fill("ideas")
    page.get_by_role("textbox", name="text").fill("Plant tulips")
    run_tool(page)
    expect(card(page, "Result").locator(".badge")).to_have_text("ok")

    page.get_by_role("textbox", name="text").fill("")
    press(page, "Run")
    expect(page.get_by_role("textbox", name="text")).to_be_focused()
    expect(card(page, "Result")).to_contain_text("No result")
    expect(card(page, "Receipt")).to_have_count(0)

    page.get_by_label("Edit as JSON").check()
    arguments = page.get_by_label("Arguments as JSON")
    assert json.loads(arguments.input_value()) == {"name": "ideas"}
    arguments.fill('{"name": "empty", "text": ""}')
    assert run_tool(page) == {"name": "empty", "text": ""}
    expect(card(page, "Result").locator(".badge")).to_have_text("ok")
    arguments.fill("{")
    expect(refused(page, "Run")).to_be_visible()
    expect(card(page, "Result")).to_contain_text("No result")
    assert len(home.entries("--tool", "notes-add", "--outcome", "ok")) == 2
    assert "Plant tulips" in (notes / "ideas.md").read_text()


def test_a_tick_approves_one_call(home, page):
    sign_in(page, only(home.drop("echo"), toml='[plugins.echo]\napprove = ["echo-echo"]\n'), "try/echo-echo")
    tick = page.get_by_label("I approve this call")
    page.get_by_role("textbox", name="text").fill("hello")
    for is_json in [False, True]:
        tick.check()
        page.get_by_label("Edit as JSON").set_checked(is_json)
        assert run_tool(page) == {"text": "hello", "approved": True}
        expect(page.get_by_role("group", name="Text", exact=True)).to_have_text("hello")
        assert run_tool(page) == {"text": "hello"}
        expect(card(page, "Result")).to_contain_text("APPROVAL_REQUIRED")

    tick.check()
    visit(page, "keys")
    visit(page, "try")
    expect(tick).not_to_be_checked()
