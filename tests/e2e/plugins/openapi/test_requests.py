"""What goes on the wire in the styles that FastAPI does not have, and what no argument can make go there."""

import email
import json

import pytest

from support.api_descriptions import METHODS, description, json_body, serve
from support.harness import error, receipt

VALUES = ["a b", ["x", "y"], {"k": 1, "l": 2}]
# How each style writes those values. `None` is for what OpenAPI leaves undefined.
STYLES = {
    ("path", "simple", False): ["a%20b", "x,y", "k,1,l,2"],
    ("path", "simple", True): ["a%20b", "x,y", "k=1,l=2"],
    ("path", "label", False): [".a%20b", ".x,y", ".k,1,l,2"],
    ("path", "label", True): [".a%20b", ".x.y", ".k=1.l=2"],
    ("path", "matrix", False): [";p=a%20b", ";p=x,y", ";p=k,1,l,2"],
    ("path", "matrix", True): [";p=a%20b", ";p=x;p=y", ";k=1;l=2"],
    ("query", "form", False): ["p=a%20b", "p=x,y", "p=k,1,l,2"],
    ("query", "form", True): ["p=a%20b", "p=x&p=y", "k=1&l=2"],
    ("query", "spaceDelimited", False): [None, "p=x%20y", "p=k%201%20l%202"],
    ("query", "pipeDelimited", False): [None, "p=x%7Cy", "p=k%7C1%7Cl%7C2"],
    ("query", "deepObject", True): [None, None, "p%5Bk%5D=1&p%5Bl%5D=2"],
    ("header", "simple", False): ["a b", "x,y", "k,1,l,2"],
    ("header", "simple", True): ["a b", "x,y", "k=1,l=2"],
    ("cookie", "form", False): ["p=a%20b", "p=x,y", "p=k,1,l,2"],
    ("cookie", "form", True): ["p=a%20b", "p=x; p=y", "k=1; l=2"],
}
TEXT, OBJECT = {"type": "string"}, {"type": "object"}
FILE = {"type": "string", "format": "binary"}


def parameter(name, place, **more):
    return {"name": name, "in": place, "schema": {}} | more


def get(name, *parameters):
    return {"get": {"operationId": name, "parameters": parameters}}


def post(name, media_type, schema, **more):
    return {"post": {"operationId": name, "requestBody": {"content": {media_type: {"schema": schema, **more}}}}}


PATHS = {
    f"/{place}-{style}-{explode}" + "/{p}" * (place == "path"): get(
        f"{place}-{style}-{explode}", parameter("p", place, style=style, explode=explode)
    )
    for place, style, explode in STYLES
} | {
    "/reserved": get("reserved", parameter("p", "query", allowReserved=True)),
    "/content": get("content", {"name": "p", "in": "query", "content": {"application/json": {"schema": OBJECT}}}),
    "/twice/{id}": get("twice", *(parameter("id", place) for place in ["cookie", "header", "query", "path"])),
    "/odata": get("odata", parameter("$filter", "query"), parameter("ids[]", "query")),
    "/shared/{id}": {"parameters": [parameter("id", "path"), parameter("p", "query")]}
    | get("shared", parameter("p", "query", explode=False)),
    "/undeclared/{id}.json": get("undeclared"),
    "/erase/{id}": {"delete": {"operationId": "erase"}},
    "/own": get("own", parameter("Host", "header"), parameter("Authorization", "header")),
    "/override": get("override", parameter("X-HTTP-Method-Override", "header")),
    "/leave": {"delete": {"operationId": "leave", "parameters": [parameter("approved", "query")]}},
    "/exact": {"post": {"operationId": "exact", "requestBody": json_body({"properties": {"n": {"type": "number"}}})}},
    "/merge": post("merge", "application/merge-patch+json", {"properties": {"a": {}}}),
    "/xml": post("xml", "application/xml", {"properties": {"a": TEXT}}),
    "/image": post("image", "image/png", FILE),
    "/form": post(
        "form",
        "application/x-www-form-urlencoded",
        {"properties": {"plain": OBJECT, "deep": OBJECT, "joined": {"type": "array"}}},
        encoding={"deep": {"style": "deepObject", "explode": True}, "joined": {"explode": False}},
    ),
    "/multipart": post(
        "multipart",
        "multipart/form-data",
        {"properties": {"about": OBJECT, "photo": FILE}},
        encoding={"photo": {"contentType": "image/png"}},
    ),
    "/methods": {method: {"operationId": method} for method in METHODS},
}


@pytest.fixture(scope="module")
def host(module_home, api):
    return serve(module_home, description(f"{api.url}/v1/", PATHS))


@pytest.fixture
def send(host, api):
    """Calls a tool, and gives the one request that the API got."""
    api.seen.clear()

    def send(tool, arguments=None):
        result = host.call(f"api-{tool}", arguments)
        assert not result.get("isError") and len(api.seen) == 1, result
        return api.seen.pop()

    return send


@pytest.mark.parametrize(("place", "style", "explode"), STYLES)
def test_each_style_is_written_as_openapi_says(send, place, style, explode):
    for value, expected in zip(VALUES, STYLES[place, style, explode], strict=True):
        if expected:
            seen = send(name := f"{place}-{style}-{explode}", {"p": value})
            if place in ("path", "query"):
                assert seen.path == f"/v1/{name}{'/' if place == 'path' else '?'}{expected}"
            else:
                assert ",".join(seen.headers.get_all("p" if place == "header" else "cookie")) == expected


@pytest.mark.parametrize(
    ("tool", "arguments", "target"),
    [
        ("reserved", {"p": "a/b:c&admin=1#"}, "/reserved?p=a/b:c%26admin=1%23"),
        ("content", {"p": {"a": [1]}}, "/content?p=%7B%22a%22%3A%20%5B1%5D%7D"),
        ("odata", {"filter": "a", "ids": [1, 2]}, "/odata?%24filter=a&ids%5B%5D=1&ids%5B%5D=2"),
        ("shared", {"id": 1, "p": [1, 2]}, "/shared/1?p=1,2"),
        ("undeclared", {"id": "a"}, "/undeclared/a.json"),
        ("leave", {"approved_query": False, "approved": True}, "/leave?approved=false"),
        ("path-simple-False", {"p": "a?b#c/d"}, "/path-simple-False/a%3Fb%23c%2Fd"),
        ("path-simple-False", {"p": ""}, "/path-simple-False/"),
        ("path-simple-False", {"p": "%2e%2e"}, "/path-simple-False/%252e%252e"),
        ("path-simple-False", {"p": "main...topic"}, "/path-simple-False/main...topic"),
    ],
)
def test_arguments_make_this_target(send, tool, arguments, target):
    assert send(tool, arguments).path == f"/v1{target}"


def test_parameters_with_one_name_are_told_apart_by_their_place(send):
    seen = send("twice", {"id": 1, "id_query": 2, "id_header": 3, "id_cookie": 4})
    assert (seen.path, seen.headers["id"], seen.headers["cookie"]) == ("/v1/twice/1?id=2", "3", "id=4")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        *(("path-simple-False", {"p": p}) for p in ["..", ".", "/", "a/../..", "..\\a", "..;a", [".."], None]),
        ("undeclared", {"id": ""}),
        ("erase", {"id": "", "approved": True}),
        ("path-label-False", {"p": "."}),
        ("path-label-False", {"p": ""}),
        ("header-simple-False", {"p": "a\r\nX-Admin: 1"}),
        ("own", {"Host": "localhost"}),
        ("own", {"Authorization": "Bearer mine"}),
    ],
)
def test_a_value_that_would_change_the_request_is_refused(host, api, tool, arguments):
    api.seen.clear()
    assert error(host.call(f"api-{tool}", arguments))["code"] == "INVALID_ARGUMENTS"
    assert api.seen == []


@pytest.mark.parametrize(
    ("tool", "arguments", "media_type", "body"),
    [
        ("merge", {"a": None}, "application/merge-patch+json", b'{"a":null}'),
        ("merge", {}, None, b""),
        ("exact", {}, "application/json", b"{}"),
        ("exact", {"n": 10**30 + 1}, "application/json", b'{"n":1000000000000000000000000000001}'),
        ("xml", {"body": "<a>é</a>"}, "application/xml", "<a>é</a>".encode()),
        ("image", {"body": {"base64": "AP8="}}, "image/png", b"\0\xff"),
        (
            "form",
            {"plain": {}, "deep": {"a": {"b": [1]}}, "joined": [1, 2]},
            "application/x-www-form-urlencoded",
            b"plain=%7B%7D&deep%5Ba%5D%5Bb%5D%5B0%5D=1&joined=1,2",
        ),
    ],
)
def test_arguments_make_this_body(send, tool, arguments, media_type, body):
    seen = send(tool, arguments)
    assert (seen.headers["content-type"], seen.body) == (media_type, body)


def test_each_part_has_its_type_and_a_file_name_adds_no_header(send):
    seen = send("multipart", {"about": {"a": 1}, "photo": {"filename": 'a"\r\nX-Admin: 1', "base64": "AP8="}})
    head = f"Content-Type: {seen.headers['content-type']}\r\n\r\n".encode()
    about, photo = email.message_from_bytes(head + seen.body).get_payload()
    assert (about.get_content_type(), json.loads(about.get_payload())) == ("application/json", {"a": 1})
    assert (photo.get_content_type(), photo.get_payload(decode=True)) == ("image/png", b"\0\xff")
    assert photo.keys() == ["Content-Disposition", "Content-Type"]


@pytest.mark.parametrize("tool", sorted(METHODS - {"delete"}))
def test_only_safe_methods_are_reads(host, send, tool):
    is_a_read = tool in ("get", "head", "options")
    assert send(tool).method == tool.upper()
    assert host.tools()[f"api-{tool}"]["annotations"].get("readOnlyHint", False) == is_a_read
    assert receipt(host.call(f"api-{tool}"))["action"] == ("read" if is_a_read else "write")


def test_the_host_keeps_a_get_from_becoming_a_write(host, api):
    api.seen.clear()
    assert error(host.call("api-override", {"X-HTTP-Method-Override": "DELETE"}))["code"] == "READ_ONLY"
    assert api.seen == []


def test_a_delete_is_sent_only_once_it_is_approved(host, send):
    assert error(host.call("api-delete"))["code"] == "APPROVAL_REQUIRED"
    assert send("delete", {"approved": True}).method == "DELETE"
