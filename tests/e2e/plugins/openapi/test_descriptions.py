"""Which tools a description gives, and with what schemas."""

import json

import pytest

from support.api_descriptions import description, gets, install, json_body, obey, operation_of, serve
from support.harness import error, text
from support.listed_schemas import oddities

TEXT = {"type": "string"}


def to(name):
    return {"$ref": f"#/components/schemas/{name}"}


SCHEMAS = {
    "Named": {
        "required": ["id", "name"],
        "properties": {"id": {"type": "integer", "readOnly": True}, "name": TEXT},
    },
    "Pet": {"allOf": [to("Named"), {"required": ["age"], "properties": {"age": {"type": "integer"}}}]},
    "Person": {"type": "object", "properties": {"name": TEXT, "employer": to("Firm")}},
    "Firm": {"type": "object", "properties": {"staff": {"type": "array", "items": to("Person")}}},
    "Itself": to("Itself"),
    "a/b c": {"type": "integer"},
}
# Each has a schema, values that it admits, and values that it does not.
CASES = {
    "all_of": (to("Pet"), [{"name": "a", "age": 1}], [{"name": "a"}, {"age": 1}, {"name": 1, "age": 1}]),
    "cycle": (to("Person"), [{"employer": {"staff": [{"employer": {"staff": []}}]}}], [{"employer": {"staff": [1]}}]),
    "bare_cycle": (to("Itself"), [1, {}], []),
    "escaped": (to("a~1b%20c"), [1], ["a"]),
    "nullable": (TEXT | {"nullable": True}, ["a", None], [1]),
    "not_nullable": (TEXT, ["a"], [None]),
    "nullable_enum": (TEXT | {"enum": ["a"], "nullable": True}, ["a", None], ["b"]),
    "nullable_reference": ({"allOf": [to("Pet")], "nullable": True}, [None, {"name": "a", "age": 1}], [{}]),
    "null_type": ({"type": ["integer", "null"]}, [1, None], ["a"]),
    "one_of": ({"oneOf": [TEXT, {"type": "array"}], "nullable": True}, ["a", [1], None], [1]),
    "old_bound": ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, [0.5], [0]),
    "new_bound": ({"type": "number", "exclusiveMaximum": 1}, [0.5], [1]),
    "constant": ({"const": "a"}, ["a"], ["b"]),
    "tuple": ({"type": "array", "prefixItems": [TEXT], "items": False}, [["a"]], ["a"]),
    "anything": (True, [1, None], []),
    "odd_pattern": (TEXT | {"pattern": r"\A(?<a>\h++)\z"}, ["ff"], [1]),
}
PETS = {
    "/pets": {
        "get": {"operationId": "listPets", "tags": ["Pets"]},
        "post": {"operationId": "addPet", "tags": ["Pets", "Staff"]},
    },
    "/pets/{id}": {"get": {"operationId": "pets/get", "tags": ["Pets"]}},
    "/pets/{id}/photos": {"get": {"operationId": "listPhotos"}},
    "/orders": {"get": {"operationId": "listOrders", "tags": ["2024"]}},
}


def taking(name, schema):
    body = json_body({"required": ["value"], "properties": {"value": schema}})
    return {f"/{name}": {"post": {"operationId": name, "requestBody": body}}}


@pytest.fixture(scope="module")
def host(module_home, api):
    paths = {path: item for name, (schema, *_) in CASES.items() for path, item in taking(name, schema).items()}
    return serve(module_home, description(api.url, paths, components={"schemas": SCHEMAS}))


@pytest.mark.parametrize("name", CASES)
def test_a_schema_admits_what_the_description_does(host, api, name):
    _, good, bad = CASES[name]
    api.seen.clear()
    for value in bad:
        assert error(host.call(f"api-{name}", {"value": value}))["code"] == "INVALID_ARGUMENTS", value
    for value in good:
        assert text(host.call(f"api-{name}", {"value": value})) == "hello"
    assert [json.loads(seen.body)["value"] for seen in api.seen] == good


def test_the_schemas_suit_every_client(host):
    assert len(host.tools()) == len(CASES) and oddities(host.tools()) == []
    assert "some clients" not in host.log


def test_an_outside_reference_is_neither_fetched_nor_read(home, origin, tmp_path):
    outside = {"name": "p", "in": "query", "description": "from outside"}
    (file := tmp_path / "outside.json").write_text(json.dumps(outside))
    origin.routes["/outside.json"] = lambda handler: handler.answer(file.read_bytes())
    paths = {}
    for number, place in enumerate([f"{origin.url}/outside.json", file.as_uri(), str(file), "outside.json#"]):
        paths |= taking(f"schema{number}", {"$ref": place})
        paths[f"/parameter{number}"] = {"get": {"parameters": [{"$ref": place}]}}
        paths[f"/item{number}"] = {"$ref": place}
    # With these grants, nothing but the plugin's own rule keeps it from the reference.
    obey(home, install(home, description(origin.url, paths), cwd=tmp_path))
    host = home.stdio("--only", "api")
    assert host.tools().keys() == {f"api-schema{number}" for number in range(4)}
    assert all(tool["inputSchema"]["properties"] == {"value": {}} for tool in host.tools().values())
    assert text(host.call("api-schema0", {"value": 1})) == "hello"
    assert [seen.path for seen in origin.seen] == ["/schema0"]


def test_a_bad_operation_costs_only_itself_and_is_named(home, api):
    bad = {
        "/text": {"get": "words"},
        "/no-list": {"get": {"parameters": {"name": "a"}}},
        "/no-place": {"get": {"parameters": [{"name": "a", "in": "body"}]}},
        "/style": {"get": {"parameters": [{"name": "a", "in": "query", "style": "matrix"}]}},
        "/nowhere": {"post": {"requestBody": {"$ref": "#/components/requestBodies/Missing"}}},
        "/circle": {"get": {"parameters": [{"$ref": "#/paths/~1circle/get/parameters/0"}]}},
        "/item": [],
        "no-slash": {"get": {}},
    }
    paths = gets("first") | bad | gets("last")
    paths["/text"]["put"] = {"operationId": "beside"}
    done = install(home, description(api.url, paths))
    obey(home, done)
    host = home.stdio("--only", "api")
    assert host.tools().keys() == {"api-first", "api-beside", "api-last"}
    assert text(host.call("api-last")) == "hello"
    assert [path for path in bad if f"{path} is left out" not in done.stdout + done.stderr] == []


def test_every_operation_gets_a_name_of_its_own_that_clients_take(home, api):
    long = "list-the-members-of-a-team-in-an-organisation-"
    ids = ["same", "same", "same", "a.b/c d", "列表", None, long + "a", long + "b"]
    paths = {f"/p{number}/{{id}}": {"get": {"operationId": name}} for number, name in enumerate(ids)}
    tools = serve(home, description(api.url, paths)).tools()
    assert sorted(map(operation_of, tools.values())) == [f"GET {path}" for path in paths]
    assert {"api-same", "api-a_b_c_d", "api-get_p5_id"} < tools.keys() and oddities(tools) == []


@pytest.mark.parametrize(
    ("settings", "chosen"),
    [
        (["tags=pets"], "listPets addPet pets_get"),
        (["tags=Staff", "tags=2024"], "addPet listOrders"),
        (["paths=/pets/{id}"], "pets_get"),
        (["paths=/pets/**"], "pets_get listPhotos"),
        (["operations=listP*", "operations=pets/get"], "listPets listPhotos pets_get"),
        (["tags=staff", "paths=/orders"], "addPet listOrders"),
    ],
)
def test_operations_are_chosen_by_tag_path_or_name(home, api, settings, chosen):
    install(home, description(api.url, PETS), *(f"--config={setting}" for setting in settings))
    host = home.stdio("--only", "api")
    assert host.tools().keys() == {f"api-{name}" for name in chosen.split()}
    left_out = next(name for name in ["listOrders", "listPets"] if name not in chosen)
    assert "error" in host.rpc("tools/call", {"name": f"api-{left_out}", "arguments": {}})


def test_a_choice_that_matches_nothing_is_named(home, api):
    done = install(home, description(api.url, PETS), "--config", "tags=pest")
    assert "`pest` in `config.tags` matches no operation" in done.stdout + done.stderr


def test_yaml_is_read_as_people_write_it(home, api, tmp_path):
    (file := tmp_path / "api.yaml").write_text(f"""\
---
openapi: 3.0.0  # A comment.
info: {{title: Test, version: 1.0}}
servers:
- url: {api.url}
x-query: &query
  in: query
paths:
  /places:
    get:
      operationId: places
      parameters:
      - <<: *query
        name: country
        schema: {{type: string, enum: [NO, on, 1, 2024-02-29]}}
      responses:
        200: {{description: Fine}}
""")
    home.run("install", f"openapi:{file}")
    schema = home.stdio("--only", "api").tools()["api-places"]["inputSchema"]
    assert schema["properties"]["country"]["enum"] == ["NO", "on", "1", "2024-02-29"]
