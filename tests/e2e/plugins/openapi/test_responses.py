"""From what an API answers to a tool's result."""

import base64

import pytest

from support.api_descriptions import description, gets, serve
from support.harness import error, text

JSON = "application/json"


@pytest.fixture(scope="module")
def host(module_home, api):
    return serve(module_home, description(api.url, gets("thing")))


@pytest.fixture
def result_of(host, api):
    def result_of(body, kind=JSON, status=200, **headers):
        api.routes["/thing"] = lambda handler: handler.answer(body, status, **{"Content-Type": kind}, **headers)
        return host.call("api-thing")

    return result_of


@pytest.mark.parametrize(
    ("body", "structured"),
    [
        (b'{\r\n  "id": 1000000000000000000000000000001\r\n}\n', {"id": 10**30 + 1}),
        (b'\xef\xbb\xbf{"a": 1}', {"a": 1}),
        (b"[1, 2]", None),
        (b'{"a": ', None),
        (b'{}, "isError": true', None),
    ],
)
def test_a_json_object_is_also_structured(result_of, body, structured):
    result = result_of(body)
    assert not result.get("isError")
    assert (text(result), result.get("structuredContent")) == (body.decode("utf-8-sig"), structured)


@pytest.mark.parametrize("body", [b'{"a": "\\ud83d"}', b'{"a": 1e999}', b'{"a":' * 300 + b"1" + b"}" * 300])
def test_json_that_strict_parsers_refuse_still_comes_as_text(result_of, body):
    assert text(result_of(body)) == body.decode()


def test_text_is_decoded_as_its_header_says(result_of):
    assert text(result_of("café".encode("latin-1"), "text/csv; charset=ISO-8859-1")) == "café"


def test_an_empty_answer_gives_its_status(result_of):
    assert text(result_of(b"", status=204)) == "204 No Content"


def test_an_image_is_an_image_and_other_bytes_are_a_resource(result_of):
    encoded = base64.b64encode(body := b"\x89\0\xff").decode()
    assert result_of(body, "image/png")["content"] == [{"type": "image", "data": encoded, "mimeType": "image/png"}]
    [block] = result_of(body, "application/zip")["content"]
    assert (block["resource"]["blob"], block["resource"]["mimeType"]) == (encoded, "application/zip")


def test_the_way_to_the_next_page_is_passed_on(result_of):
    blocks = result_of(b"[]", Link='</thing?page=2>; rel="next"', Server="mock")["content"]
    assert [block["text"] for block in blocks] == ["[]", '[link: </thing?page=2>; rel="next"]']


@pytest.mark.parametrize(
    ("status", "body", "headers", "message"),
    [
        (404, b'{"message": "no such pet"}', {}, '404 Not Found: {"message": "no such pet"}'),
        (429, b"slow down", {"Retry-After": 7}, "429 Too Many Requests: slow down retry-after: 7"),
        (503, b"", {}, "503 Service Unavailable"),
    ],
)
def test_an_http_error_has_the_apis_own_message(result_of, status, body, headers, message):
    failure = error(result_of(body, status=status, **headers))
    assert (failure["code"], failure["message"]) == ("HTTP_ERROR", f"the API answered {message}")


def test_a_long_error_is_cut(result_of):
    assert 1000 < len(error(result_of(b"x" * 1_000_000, "text/html", 500))["message"]) < 4100


def test_a_redirect_is_followed_only_to_what_is_granted(host, api, origin):
    api.redirect("/thing", "/moved")
    assert text(host.call("api-thing")) == "hello"
    api.redirect("/thing", origin.url)
    assert error(host.call("api-thing"))["code"] == "PERMISSION_DENIED" and origin.seen == []
