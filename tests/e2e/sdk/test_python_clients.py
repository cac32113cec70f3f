"""Large API clients and libraries in one Python plugin, the clients against a mock of their APIs."""

import contextlib
import json
from urllib.parse import parse_qs

import pytest

from support.harness import error, lasting_home, payload, text
from support.outside_servers import Origin
from support.python_projects import build_fixture, serve
from support.sdk_projects import BUILD_SECONDS

pytestmark = [pytest.mark.wide, pytest.mark.xdist_group("sdk-python"), pytest.mark.timeout(BUILD_SECONDS)]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    component, _ = build_fixture("clients", tmp_path_factory)
    with contextlib.closing(lasting_home(tmp_path_factory)) as home, contextlib.closing(Origin()) as api:
        # openpyxl writes through temporary files.
        scratch = f'dirs = [{{ host = "{tmp_path_factory.mktemp("scratch")}", guest = "/tmp", write = true }}]'
        yield serve(home, component, api.url, grants=scratch), api


@pytest.fixture
def api(served):
    served[1].seen.clear()
    return served[1]


@pytest.fixture
def call(served, api):
    return lambda tool: served[0].call(tool, {"url": api.url})


def answer_json(api, path, value, status=200):
    headers = {"Content-Type": "application/json"}
    api.routes[path] = lambda handler: handler.answer(json.dumps(value).encode(), status, **headers)


def answer_events(api, path, events):
    names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
    lines = [f"{name}data: {json.dumps(event)}\n\n".encode() for name, event in zip(names, events, strict=True)]
    api.routes[path] = lambda handler: handler.stream(lines)


def test_openai_answers(call, api):
    answer_json(api, "/chat/completions", {"choices": [{"message": {"role": "assistant", "content": "Hi"}}]})
    assert text(call("ask_openai")) == "Hi"
    assert json.loads(api.seen[0].body)["messages"] == [{"role": "user", "content": "Hello"}]


def test_openai_raises_its_own_errors(call, api):
    answer_json(api, "/chat/completions", {"error": {"message": "no such model"}}, 404)
    failed = error(call("ask_openai"))
    assert failed["code"] == "TOOL_ERROR" and failed["message"].startswith("NotFoundError: ")


def test_openai_streams_to_its_async_client(call, api):
    answer_events(api, "/chat/completions", [{"choices": [{"delta": {"content": word}}]} for word in ("a", "b")])
    assert payload(call("stream_openai")) == ["a", "b"]


def test_anthropic_streams_a_tools_input(call, api):
    message = {"id": "m", "type": "message", "role": "assistant", "content": [], "usage": {}}
    block = {"type": "tool_use", "id": "t", "name": "weather", "input": {}}
    deltas = [{"type": "input_json_delta", "partial_json": part} for part in ('{"days": 2, "town": "Os', 'lo"}')]
    events = [{"type": "message_start", "message": message}]
    events += [{"type": "content_block_start", "index": 0, "content_block": block}]
    events += [{"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas]
    answer_events(api, "/v1/messages", [*events, {"type": "message_stop"}])
    assert payload(call("stream_anthropic")) == [{"days": 2}, {"days": 2, "town": "Oslo"}]


def test_boto3_stores_and_fetches_an_object(call, api):
    api.routes["/notes/a.txt"] = lambda handler: handler.answer(api.seen[0].body if handler.command == "GET" else b"")
    assert text(call("use_s3")) == "words"
    assert [(seen.method, seen.headers["Authorization"][:16]) for seen in api.seen] == [
        ("PUT", "AWS4-HMAC-SHA256"),
        ("GET", "AWS4-HMAC-SHA256"),
    ]


def test_stripe_adds_a_customer(call, api):
    answer_json(api, "/v1/customers", {"id": "cus_1", "object": "customer"})
    assert text(call("add_stripe_customer")) == "cus_1" and api.seen[0].body == b"name=Ada"


def test_twilio_sends_a_message(call, api):
    answer_json(api, "/2010-04-01/Accounts/AC1/Messages.json", {"sid": "SM1"}, 201)
    assert text(call("send_with_twilio")) == "SM1" and parse_qs(api.seen[0].body)[b"Body"] == [b"Hello"]


def test_notion_searches(call, api):
    answer_json(api, "/v1/search", {"results": [{"id": "page"}]})
    assert text(call("search_notion")) == "page" and json.loads(api.seen[0].body) == {"query": "plans"}


@pytest.mark.parametrize(
    "library, given, expected",
    [
        ("jsonschema", "seven", "'seven' is not of type 'integer'"),
        ("openpyxl", "Grüße", "Grüße"),
        ("pygments", "true", '<span class="kc">true</span>\n'),
        ("pypdf", "Grüße", "Grüße"),
        ("python-dateutil", "Europe/Berlin", "CEST"),
        ("sqlalchemy", "quiet", "QUIET"),
    ],
)
def test_a_library_works(served, library, given, expected):
    assert text(served[0].call("use", {"library": library, "text": given})) == expected
