"""A real FastAPI application, installed from its own description, gets what it expects."""

import json
import urllib.request

import pytest
import yaml

from support.api_descriptions import obey
from support.harness import error, payload
from support.listed_schemas import oddities

AWKWARD = "a b&c=d+e%20?#;,é✓\"'"
KEY = "6f1c0b1e-8a53-4c1e-9d57-0c8f6a3b2d10"
PATH = {"text": AWKWARD, "number": 7, "colour": "green", "key": KEY, "day": "2024-02-29"}
NESTED = {"name": "a", "parts": [{"name": "b", "parts": [{"name": "c", "parts": [{"name": "d"}]}]}]}
LOGIN = {"user": AWKWARD, "remember": True}
PICTURE = {"filename": "é 1.png", "content_type": "image/png", "base64": "AP8NCg=="}
SAME = object()


@pytest.fixture(scope="module")
def host(module_home, shop):
    module_home.run("install", f"openapi:{shop}/openapi.json", "--name", "shop")
    module_home.run("grant", "shop", "net", shop)
    return module_home.stdio("--only", "shop")


@pytest.fixture
def host_with_secrets(home, shop):
    obey(home, home.run("install", f"openapi:{shop}/openapi.json", "--name", "shop"))
    return home.stdio("--only", "shop")


@pytest.mark.parametrize(
    ("tool", "arguments", "received"),
    [
        ("in_path", PATH, SAME),
        ("rest_of_path", {"rest": "docs/a b/.env"}, SAME),
        ("in_query", {}, SAME),
        ("in_query", {"text": AWKWARD, "number": 2**70 + 1, "ratio": 1e-7, "flag": False}, SAME),
        ("in_query", {"text": "", "when": "2024-02-29T12:00:00+02:00"}, SAME),
        ("in_query", {"texts": ["a,b", AWKWARD], "numbers": [1, -2]}, SAME),
        ("in_query", {"text": None, "texts": []}, {}),
        ("in_query", {"page_size": 5}, {"size": 5}),
        ("query_model", {"size": 3, "tags": ["a", "b"]}, {"size": 3, "order": "new", "tags": ["a", "b"]}),
        ("query_json", {"where": '{"a": 1}'}, {"where": {"a": 1}}),
        ("in_headers", {"x-text": 'a b, "c"%', "x-number": 3}, {"x_text": 'a b, "c"%', "x_number": 3}),
        ("header_list", {"x-tag": ["a", "b"]}, {"x_tag": ["a", "b"]}),
        ("header_model", {"trace-id": "t", "save-data": True}, {"trace_id": "t", "save_data": True}),
        ("in_cookies", {"session": "YWJj/+==", "count": 2}, SAME),
        ("cookie_model", {"session": "s", "count": 2}, SAME),
        ("json_model", {"name": AWKWARD, "colour": None, "sizes": {"s": 1}}, SAME),
        ("json_model", NESTED, SAME),
        ("same_names", {"name": "old", "body": {"name": "new"}}, {"name": "old", "item": {"name": "new"}}),
        ("json_optional", {}, {"item": None}),
        ("json_optional", {"name": "a"}, {"item": "a"}),
        ("delete_item", {"name": "a", "reason": "old", "approved": True}, {"name": "a", "reason": "old"}),
        ("json_several", {"login": LOGIN, "count": 2**70 + 1, "dry": True}, SAME),
        ("json_list", {"body": [LOGIN]}, {"logins": [LOGIN]}),
        ("json_scalar", {"body": AWKWARD}, {"text": AWKWARD}),
        ("json_map", {"body": {"1": 0.5}}, {"weights": {"1": 0.5}}),
        ("json_union", {"body": {"kind": "dog", "tricks": ["sit"]}}, {"pet": {"kind": "dog", "tricks": ["sit"]}}),
        ("json_tuple", {"point": [1, "a"]}, SAME),
        ("json_bytes", {"data": "abc"}, SAME),
        ("json_open", {"name": "a", "shelf": 3}, SAME),
        ("plain_text", {"body": AWKWARD}, {"text": AWKWARD}),
        ("plain_bytes", {"body": {"base64": "AP8NCg=="}}, {"hex": "00ff0d0a"}),
        ("form_fields", {"text": AWKWARD + "\r\n", "numbers": [1, 2]}, SAME),
        ("form_model", LOGIN, SAME),
        (
            "upload",
            {"file": PICTURE, "note": AWKWARD, "tags": ["a", "b"]},
            {"file": ["é 1.png", "image/png", "00ff0d0a"], "note": AWKWARD, "tags": ["a", "b"]},
        ),
        (
            "upload_several",
            {"files": [{"text": "é"}, PICTURE]},
            {"files": [["files", "application/octet-stream", "c3a9"], ["é 1.png", "image/png", "00ff0d0a"]]},
        ),
        ("upload_optional", {}, {"hex": None}),
        ("upload_optional", {"data": {"text": "a"}}, {"hex": "61"}),
    ],
)
def test_the_application_receives_the_arguments(host, tool, arguments, received):
    result = host.call(f"shop-{tool}", arguments)
    assert payload(result) == result["structuredContent"] == (arguments if received is SAME else received)


def test_its_schemas_suit_every_client(host):
    assert oddities(host.tools()) == []


@pytest.mark.parametrize(
    ("tool", "arguments", "culprit"),
    [
        ("in_path", PATH | {"number": 0}, "number"),
        ("in_path", PATH | {"colour": "blue"}, "colour"),
        ("in_query", {"txet": "a"}, "txet"),
        ("json_model", {}, "name"),
        ("json_model", {"name": "a", "sizes": {"s": "large"}}, "sizes"),
        ("upload", {"file": {"base64": "!"}, "note": ""}, "base64"),
    ],
)
def test_a_wrong_argument_is_named(host, tool, arguments, culprit):
    failure = error(host.call(f"shop-{tool}", arguments))
    assert failure["code"] == "INVALID_ARGUMENTS" and culprit in failure["message"]


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [("refusal", {}, ["409", "Das Regal ist überfüllt"]), ("in_query", {"code": "a"}, ["422", "should match pattern"])],
)
def test_an_http_error_has_the_applications_own_message(host, tool, arguments, words):
    failure = error(host.call(f"shop-{tool}", arguments))
    assert failure["code"] == "HTTP_ERROR" and all(word in failure["message"] for word in words), failure


def test_the_printed_commands_bring_each_secret_to_its_place(host_with_secrets):
    schemes = ["token", "header", "query", "cookie"]
    assert host_with_secrets.tools()["shop-private"]["inputSchema"]["properties"].keys() == {"theme"}
    assert payload(host_with_secrets.call("shop-private"))["reversed"] == [f"{name}-value"[::-1] for name in schemes]


def test_a_secret_in_a_cookie_leaves_the_other_cookies(host_with_secrets):
    assert payload(host_with_secrets.call("shop-private", {"theme": "dark"}))["theme"] == "dark"


def test_a_path_value_reaches_no_operation_that_was_left_out(home, shop):
    obey(home, home.run("install", f"openapi:{shop}/openapi.json", "--name", "shop", "--config", "operations=user"))
    host = home.stdio("--only", "shop")
    assert payload(host.call("shop-user", {"name": "ada"})) == {"name": "ada"}
    for name in ["", "me", "ada/keys", "ada/keys/"]:
        assert "another operation" in error(host.call("shop-user", {"name": name}))["message"], name


def as_yaml(document):
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True)


@pytest.mark.parametrize(
    ("name", "write", "encoding", "newline"),
    [
        ("shop.json", lambda document: json.dumps(document, indent=2), "utf-8-sig", "\r\n"),
        ("shop.json", json.dumps, "utf-16", "\n"),
        ("shop.yaml", as_yaml, "utf-8", "\n"),
        ("shop.yml", as_yaml, "utf-8-sig", "\r\n"),
    ],
)
def test_a_saved_description_gives_the_same_tools(host, home, shop, tmp_path, name, write, encoding, newline):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{shop}/openapi.json") as response:
        (tmp_path / name).write_text(write(json.load(response)), encoding, newline=newline)
    obey(home, home.run("install", f"openapi:{name}", "--config", f"base_url={shop}", cwd=tmp_path))
    saved = home.stdio("--only", "shop")
    assert saved.tools() == host.tools()
    assert payload(saved.call("shop-in_path", PATH)) == PATH
