"""Arguments as clients send them: null for what they leave out, and other values as JSON text."""

import json

import pytest

from support.harness import MODERN, REVISIONS, error, payload, request, text
from support.mcp_fixtures import stage_puppet, tool
from support.mcp_wire import CAN_ANSWER, ERAS, Client
from support.stored_journal import entry_for, salted_hash

INTEGER, STRING, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
CLOSED = {"additionalProperties": {"not": {}}}
POINT = {"type": "object", "properties": {"x": INTEGER, "label": STRING}}
PROPERTIES = {
    "integer": INTEGER,
    "small": INTEGER | {"maximum": 9},
    "number": {"type": "number"},
    "boolean": {"type": "boolean"},
    "string": STRING,
    "anything": {},
    "nullable": {"type": ["integer", "null"]},
    "either": {"type": ["integer", "string"]},
    "choice": {"enum": [1, 2]},
    "list": {"type": "array", "items": INTEGER},
    "pair": {"type": "array", "prefixItems": [INTEGER, STRING], "items": {}},
    "object": {"type": "object"},
    "point": POINT,
    "closed": POINT | CLOSED,
    "counts": {"type": "object", "additionalProperties": INTEGER},
    "tree": {"$ref": "#/$defs/Tree"},
    "any_of": {"anyOf": [{"type": "array", "items": POINT}, INTEGER, NULL]},
    "one_of": {"oneOf": [{"type": "boolean"}, {"const": "auto"}]},
    "all_of": {"allOf": [{"minimum": 1}, INTEGER]},
}
TREE = {"type": "object", "properties": {"n": INTEGER, "below": {"type": "array", "items": PROPERTIES["tree"]}}}
SCHEMA = {"type": "object", "properties": PROPERTIES, "$defs": {"Tree": TREE}}
FEW = {"type": "object", "properties": {"integer": INTEGER}}
MIRRORED = {"type": "object", "properties": {"shard": INTEGER | {"x-mcp-header": "Shard"}}}
TOOLS = [
    tool("take", SCHEMA),
    tool("store", SCHEMA, annotations={}),
    tool("guarded", SCHEMA, annotations={}, _meta={"toolyard/approval": True}),
    tool("needs", FEW | {"required": ["integer"]}),
    tool("closed", FEW | CLOSED, outputSchema=FEW | CLOSED),
    tool("closed_by_false", FEW | {"additionalProperties": False}),
    tool("own_approved", {"type": "object", "properties": {"approved": {"type": "boolean"}}}),
    tool("mirrored", MIRRORED),
    tool("mirrored_inside", {"type": "object", "properties": {"inner": MIRRORED}}),
]
YES = {"elicitation/create": {"action": "accept", "content": {"approved": True}}}


@pytest.fixture(scope="module")
def staged(module_home):
    stage_puppet(module_home, TOOLS)
    return module_home


@pytest.fixture(scope="module")
def server(staged):
    return staged.stdio("--only", "puppet")


def refusal(server, name, arguments):
    failure = error(server.call(f"puppet-{name}", arguments))
    assert failure["code"] == "INVALID_ARGUMENTS", failure
    return failure["message"]


def compact(value):
    """Unlike `==`, this tells 1 from 1.0 and from true."""
    return json.dumps(value, separators=(",", ":"))


READ = [
    ("integer", "7", 7),
    ("integer", " -7\n", -7),
    ("number", "1.5", 1.5),
    ("boolean", "false", False),
    ("nullable", "7", 7),
    ("choice", "2", 2),
    ("list", "[1, 2]", [1, 2]),
    ("list", ["1", 2], [1, 2]),
    ("list", '["1", 2]', [1, 2]),
    ("pair", ["1", "2"], [1, "2"]),
    ("object", '{"a": "1", "b": null}', {"a": "1", "b": None}),
    ("point", {"x": "1", "label": "2"}, {"x": 1, "label": "2"}),
    ("point", '{"x": "1", "label": "\\u00e9\\""}', {"x": 1, "label": 'é"'}),
    ("counts", {"a": "1", "approved": "2"}, {"a": 1, "approved": 2}),
    ("tree", {"below": [{"below": '[{"n": "3"}]'}]}, {"below": [{"below": [{"n": 3}]}]}),
    ("any_of", "7", 7),
    ("any_of", ['{"x": "1"}'], [{"x": 1}]),
    ("all_of", "7", 7),
    ("list", compact(list(range(5000))), list(range(5000))),
]


@pytest.mark.parametrize("name, sent, meant", READ, ids=[f"{name}={sent!s:.30}" for name, sent, _ in READ])
def test_text_is_read_as_what_it_spells_where_no_string_is_allowed(server, name, sent, meant):
    assert compact(payload(server.call("puppet-take", {name: sent}))) == compact({name: meant})


def test_what_fits_stays_as_it_is_beside_what_does_not(server):
    kept = {"string": "7", "anything": "[1]", "either": "7", "nullable": None, "any_of": None, "unknown": "true"}
    assert payload(server.call("puppet-take", kept)) == kept
    assert payload(server.call("puppet-take", kept | {"integer": "7"})) == kept | {"integer": 7}


def test_a_long_string_reaches_the_plugin_whole_beside_one_that_is_read(server):
    long = 'é"\\' * 100_000
    sent = {"string": long, "point": json.dumps({"label": long})}
    assert payload(server.call("puppet-take", sent)) == {"string": long, "point": {"label": long}}


@pytest.mark.parametrize(
    "name, sent",
    [
        *(("integer", sent) for sent in ["", "seven", "1.5", "007", "+7", "0x10", "1,000", "7 8", "true", '"7"']),
        *(("number", sent) for sent in ["NaN", "Infinity", "1e999", "12,50"]),
        *(("boolean", sent) for sent in ["True", "yes", "1", 1]),
        *(("list", sent) for sent in ["1", "1, 2", "[1,]", "{}", '["a"]', [None]]),
        ("small", "10"),
        ("choice", "3"),
        ("nullable", "null"),
        ("string", 7),
        ("one_of", "true"),
        ("point", "{'x': 1}"),
        ("point", {"x": None}),
        ("closed", '{"x": 1, "y": 2}'),
        ("object", '{"a": 1, "a": 2}'),
        ("object", '{"a": [{"b": 1, "\\u0062": 2}]}'),
        ("object", '{"a": "\\ud800"}'),
    ],
)
def test_what_spells_nothing_that_fits_is_refused_by_name(server, name, sent):
    assert name in refusal(server, "take", {name: sent})


def test_nesting_inside_text_is_bounded_as_a_message_is(server):
    def nested(depth):
        return '{"a":' * depth + "1" + "}" * depth

    assert payload(server.call("puppet-take", {"object": nested(90)})) == {"object": json.loads(nested(90))}
    for depth in (100, 101, 100_000):
        assert "object" in refusal(server, "take", {"object": nested(depth)}), depth
    # Each text is shallow enough alone, and together they are not.
    tree = "{}"
    for _ in range(3):
        tree = '{"below":[' * 20 + json.dumps(tree) + "]}" * 20
    assert "tree" in refusal(server, "take", {"tree": tree})


@pytest.mark.parametrize("digits", ["9007199254740993", "123456789012345678901234567890", "0.10", "19.90e+2"])
def test_digits_are_kept_exactly(server, digits):
    sent = {"number": digits, "object": f'{{"a":{digits}}}', "anything": "@"}
    message = request("tools/call", {"name": "puppet-take", "arguments": sent}, MODERN)
    server.send(json.dumps(message).replace('"@"', digits).encode() + b"\n")
    got = json.loads(text(server.answer_to(message)["result"]), parse_int=str.encode, parse_float=str.encode)
    assert got == {"number": digits.encode(), "object": {"a": digits.encode()}, "anything": digits.encode()}


def test_null_means_left_out_unless_it_can_be_meant(server):
    got = payload(server.call("puppet-take", dict.fromkeys(PROPERTIES)))
    assert got == {"anything": None, "nullable": None, "any_of": None}
    assert "integer" in refusal(server, "needs", {"integer": None})


@pytest.mark.parametrize("revision", REVISIONS)
def test_every_revision_reads_them_so(server, revision):
    assert payload(server.call("puppet-take", {"integer": "7", "string": None}, revision=revision)) == {"integer": 7}


def test_the_command_line_reads_them_so(staged):
    assert payload(staged.call("puppet-take", {"integer": "7", "string": None}, "--only", "puppet")) == {"integer": 7}


def test_a_refusal_names_the_argument_that_is_still_wrong(server):
    message = refusal(server, "take", {"integer": "7", "string": None, "boolean": "maybe"})
    assert "boolean" in message and "integer" not in message and "maybe" not in message


@pytest.mark.parametrize("unknown", [1, None])
def test_a_closed_object_is_listed_open_and_refuses_as_with_false(server, unknown):
    tools = server.tools()
    assert tools["puppet-closed"]["inputSchema"] == tools["puppet-closed"]["outputSchema"] == FEW
    assert tools["puppet-take"]["inputSchema"]["properties"] == PROPERTIES | {"closed": POINT}
    assert tools["puppet-closed_by_false"]["inputSchema"]["additionalProperties"] is False
    ours, usual = (refusal(server, name, {"integer": "7", "extra": unknown}) for name in ["closed", "closed_by_false"])
    assert "extra" in ours and ours == usual.replace("closed_by_false", "closed")


@pytest.mark.parametrize("name", ["guarded", "own_approved"])
@pytest.mark.parametrize("others", [{}, {"integer": "7"}])
def test_approved_is_never_read_from_text(server, name, others):
    assert "approved" in refusal(server, name, others | {"approved": "true"})


def test_a_real_approved_still_counts_and_a_null_one_does_not(server):
    assert payload(server.call("puppet-guarded", {"integer": "7", "approved": True})) == {"integer": 7}
    assert error(server.call("puppet-guarded", {"integer": "7", "approved": None}))["code"] == "APPROVAL_REQUIRED"


def approve(staged, revision, arguments):
    """What the person is shown, and what the plugin then gets, each with its numbers as their digits."""
    client = Client(staged.stdio("--only", "puppet"), revision, CAN_ANSWER)
    answer, [question] = client.converse("tools/call", {"name": "puppet-guarded", "arguments": arguments}, YES)
    client.server.stop()
    shown, got = question["params"]["message"].partition("\n\n")[2], text(answer["result"])
    return [json.loads(each, parse_int=str.encode, parse_float=str.encode) for each in (shown, got)]


@pytest.mark.parametrize("revision", ERAS)
def test_the_person_is_shown_what_the_plugin_gets(staged, revision):
    shown, got = approve(staged, revision, {"point": '{"x": "1", "label": "\\u0061"}', "string": None})
    assert shown == got == {"point": {"x": b"1", "label": "a"}}


def test_the_person_is_shown_every_digit_that_the_plugin_gets(staged):
    shown, got = approve(staged, MODERN, {"integer": "123456789012345678901", "number": "0.12345678901234567891"})
    assert shown == got == {"integer": b"123456789012345678901", "number": b"0.12345678901234567891"}


def test_the_journals_hash_is_over_what_was_sent(staged, server):
    sent = {"integer": "7", "string": None, "list": "[1, 2]"}
    result = server.call("puppet-store", sent)
    assert payload(result) == {"integer": 7, "list": [1, 2]}
    assert entry_for(staged, result)["hash"] == salted_hash(sent, result)


def test_a_value_that_was_escaped_inside_text_is_masked_in_the_journal(staged, server):
    result = server.call("puppet-write", {"steps": '[{"fail": ["REFUSED", "\\u0068unter2"]}]'})
    assert error(result)["message"] == "hunter2"
    assert "unter2" not in json.dumps(entry_for(staged, result))


def test_a_mirrored_header_agrees_with_what_the_plugin_gets(staged):
    server = staged.http("--no-auth", "--only", "puppet")

    def call(name, arguments, shard=None):
        params, headers = {"name": f"puppet-{name}", "arguments": arguments}, shard and {"Mcp-Param-Shard": shard}
        answer = server.rpc("tools/call", params, headers=headers)
        return answer["error"]["code"] if "error" in answer else payload(answer["result"])

    assert call("mirrored", {"shard": None}) == {}
    assert [call("mirrored", {"shard": "7"}, shard) for shard in ["7", "8", None]] == [{"shard": 7}, -32020, -32020]
    assert call("mirrored_inside", {"inner": {"shard": 7}}) == -32020
    assert call("mirrored_inside", {"inner": '{"shard": 7}'}) == -32020
