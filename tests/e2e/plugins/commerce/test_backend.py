"""What a remote backend receives from commerce's tools, and what they make of one that misbehaves."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.commerce_sellers import (
    API,
    ONLY,
    WRONG_KEY,
    Caller,
    front_config,
    gateway_config,
    ids,
    remote_config,
    stored_bytes,
    through,
)
from support.harness import text

TOKEN = "s3ller-credential-0123456789"
STORES, VALIDATE, ACTIVATE = f"{API}/stores", f"{API}/public/licenses/validate", f"{API}/public/licenses/activate"
NO_STORES = {"stores": [], "next_cursor": None}
NO_LICENSE = {"valid": False, "code": "NOT_FOUND", "license": None}
IN_DOUBT = "may or may not have taken effect"

both_modes = pytest.mark.parametrize("mode", ["remote", "gateway"])


def answering(body, status=200, **headers):
    return lambda handler: handler.answer(
        body if isinstance(body, bytes) else json.dumps(body).encode(), status, **headers
    )


def hanging_up(handler):
    handler.close_connection = True


def cutting_short(handler):
    handler.begin(200, {"Content-Length": 1000})
    handler.wfile.write(b'{"stores":')
    hanging_up(handler)


def speaking_no_http(handler):
    handler.wfile.write(b"220 mail ready\r\n\r\n")
    hanging_up(handler)


@pytest.fixture
def mock(origin):
    origin.routes |= {STORES: answering(NO_STORES), VALIDATE: answering(NO_LICENSE), ACTIVATE: answering(NO_LICENSE)}
    return origin


def credentials(mock):
    return [seen.headers.get_all("Authorization") for seen in mock.seen]


@both_modes
def test_a_tool_is_one_request_with_the_sellers_credential(home, mock, mode):
    seller = through(mode, home, mock.url, TOKEN)
    assert seller.call("list_stores", limit=5, since="2027-01-01T00:00:00+02:00") == NO_STORES
    seller.result("issue_license", product_id="product_1", max_activations=2, idempotency_key="order-1")
    seller.result("revoke_license", license_id="license_1", approved=True)
    assert [(seen.method, seen.path, seen.body and json.loads(seen.body)) for seen in mock.seen] == [
        ("GET", f"{STORES}?limit=5&since=2027-01-01T00%3A00%3A00%2B02%3A00", b""),
        ("POST", f"{API}/products/product_1/licenses", {"max_activations": 2, "idempotency_key": "order-1"}),
        ("POST", f"{API}/licenses/license_1/revoke", {}),
    ]
    assert credentials(mock) == [[f"Bearer {TOKEN}"]] * 3


@pytest.mark.parametrize("mode", ["remote", "gateway", "gateway without except"])
def test_public_calls_carry_no_credential(home, mock, mode):
    if mode == "gateway without except":
        seller = Caller(home.configure(front_config(mock.url, "forward = true", 'auth = "forward"')).http(*ONLY), TOKEN)
    else:
        seller = through(mode, home, mock.url, TOKEN)
    for tool in ["validate_license", "activate_license"]:
        assert seller.call(tool, license_key=WRONG_KEY, device_id="laptop") == NO_LICENSE
    assert credentials(mock) == [None, None]
    assert not any(word in str(seen.headers) for seen in mock.seen for word in [TOKEN, "toolyard-no-secrets"])


@pytest.mark.parametrize("config", [remote_config, gateway_config])
def test_a_caller_with_no_credential_gets_only_the_public_tools(home, mock, config):
    stranger = Caller(home.configure(config(mock.url)).http(*ONLY, env={"SELLER_KEY": TOKEN}))
    assert stranger.refusal("list_stores")["code"] == "UNAUTHORIZED"
    assert stranger.refusal("create_store", name="Mine")["code"] == "UNAUTHORIZED"
    assert stranger.call("validate_license", license_key=WRONG_KEY) == NO_LICENSE
    assert credentials(mock) == [None]


def test_a_missing_secret_is_named_and_nothing_is_sent(home, mock):
    refusal = through("remote", home, mock.url, "").refusal("create_store", name="Tulip")
    assert refusal["code"] == "UNAUTHORIZED" and "SELLER_KEY" in refusal["message"]
    assert IN_DOUBT not in refusal["message"] and mock.seen == []


def test_a_missing_network_grant_says_how_to_give_it(home, mock):
    home.configure(f'[plugins.commerce]\nconfig = {{ api_url = "{mock.url}{API}" }}')
    refusal = Caller(home.stdio(*ONLY)).refusal("create_store", name="Tulip")
    assert refusal["code"] == "PERMISSION_DENIED" and "toolyard grant commerce net" in refusal["message"]
    assert mock.seen == []


def test_a_gateway_forwards_the_authorization_header_verbatim_and_no_other(home, mock):
    gateway = home.configure(gateway_config(mock.url)).http(*ONLY)
    headers = [f"bearer  {TOKEN}", "Basic c2VsbGVyOnNlY3JldA==", "opaque{}value"]
    for header in headers:
        gateway.call("yetdapay_list_stores", headers={"Authorization": header, "Cookie": "a=crumb", "X-Own": "crumb"})
    assert credentials(mock) == [[header] for header in headers]
    assert not any("crumb" in str(seen.headers) for seen in mock.seen)


def test_a_forwarded_header_is_never_logged_stored_or_shown_to_the_plugin(home, mock):
    gateway = home.configure(gateway_config(mock.url)).http(*ONLY, "--log-level", "debug")
    seller = Caller(gateway, TOKEN)
    results = [seller.result("list_stores")]
    echo = answering({"error": {"code": "CONFLICT", "message": f"you sent {TOKEN}"}}, 409)
    for behaviour in [echo, answering(b"no", 401), hanging_up]:
        mock.routes[STORES] = behaviour
        results.append(seller.result("create_store", name="Tulip"))
    gateway.stop()
    assert credentials(mock) == [[f"Bearer {TOKEN}"]] * 4
    assert "you sent ***" in json.dumps(results) and b"yetdapay_create_store" in stored_bytes(home)
    assert TOKEN.encode() not in stored_bytes(home) + gateway.log.encode() + json.dumps(results).encode()


def test_callers_of_a_gateway_with_different_headers_share_no_instance(home):
    home.drop("probe").configure('[http]\nauth = "forward"\nanonymous = { servers = ["probe"] }')
    gateway = home.http("--only", "probe")
    for writer, reader in [("a", "b"), ("a", None), (None, "c")]:
        assert not gateway.call("probe-remember", {"text": "private"}, token=writer).get("isError")
        assert text(gateway.call("probe-recall", token=reader)) == ""


def test_sellers_who_use_one_gateway_at_once_stay_apart(backend, home):
    gateway = home.configure(gateway_config(backend.server.origin)).http(*ONLY)
    sellers = [Caller(gateway, backend.seller().token) for _ in range(4)]
    with ThreadPoolExecutor(8) as pool:
        stores = list(pool.map(Caller.store, sellers * 5))
    for index, seller in enumerate(sellers):
        assert set(ids(seller.call("list_stores")["stores"])) == set(stores[index::4])


@both_modes
@pytest.mark.parametrize("key", ["wrong", "without routes"])
def test_a_credential_that_the_backend_refuses_is_unauthorized(backend, home, mode, key):
    token = TOKEN if key == "wrong" else backend.home.key(mode)
    seller = through(mode, home, backend.server.origin, token)
    refusal = seller.refusal("list_stores")
    assert refusal["code"] == "UNAUTHORIZED" and "--routes commerce" in refusal["message"]
    assert seller.call("validate_license", license_key=WRONG_KEY) == NO_LICENSE


def test_a_host_with_a_backend_serves_no_routes_of_its_own(home, mock):
    seller = through("gateway", home, mock.url, TOKEN)
    assert seller.fetch("POST", "/public/licenses/validate", {"license_key": WRONG_KEY}).status == 404
    assert mock.seen == []


@both_modes
def test_a_garbled_answer_is_an_error_and_the_request_is_sent_once(home, mock, mode):
    seller = through(mode, home, mock.url, TOKEN)
    for name, behaviour, code in [
        ("a page", answering(b"<html>Welcome</html>"), "BACKEND_ERROR"),
        ("nothing", answering(b""), "BACKEND_ERROR"),
        ("an array", answering([]), "BACKEND_ERROR"),
        ("another API", answering({"ok": True}), "BACKEND_ERROR"),
        ("the wrong types", answering({"store": 7, "stores": "none", "next_cursor": None}), "BACKEND_ERROR"),
        ("too much", answering(b" " * (9 << 20) + b"{}"), "BACKEND_ERROR"),
        ("a redirect", answering(b"", 307, Location=STORES), "BACKEND_ERROR"),
        ("a proxy's error", answering(b"Bad Gateway", 502), "BACKEND_ERROR"),
        ("no answer", hanging_up, "BACKEND_UNAVAILABLE"),
        ("half an answer", cutting_short, "BACKEND_UNAVAILABLE"),
        ("no HTTP", speaking_no_http, "BACKEND_UNAVAILABLE"),
    ]:
        for tool, arguments in [("list_stores", {}), ("create_store", {"name": "Tulip"})]:
            # This also leaves a pooled connection, on which HTTP clients are tempted to retry.
            mock.routes[STORES] = answering(NO_STORES)
            assert seller.call("list_stores") == NO_STORES
            mock.routes[STORES], mock.seen = behaviour, []
            refusal = seller.refusal(tool, **arguments)
            assert (refusal["code"], len(mock.seen)) == (code, 1), (name, refusal)
            assert (IN_DOUBT in refusal["message"]) == bool(arguments), (name, refusal)


def test_a_backend_that_asks_for_a_retry_does_not_get_one(home, mock):
    seller = through("remote", home, mock.url, TOKEN)
    for status, body, code in [(429, b"", "RATE_LIMITED"), (503, {"error": {"code": "BUSY", "message": "…"}}, "BUSY")]:
        mock.routes[STORES] = answering(body, status, **{"Retry-After": "0"})
        assert seller.refusal("create_store", name="Tulip")["code"] == code
    assert len(mock.seen) == 2


def test_a_backend_cannot_supply_the_receipt(home, mock):
    mock.routes[STORES] = answering(NO_STORES | {"receipt": {"caller": "forged"}})
    result = through("remote", home, mock.url, TOKEN).result("list_stores")
    assert "forged" not in json.dumps(result) and result["structuredContent"]["receipt"]["caller"] == "local"


@both_modes
def test_an_unreachable_backend_is_named(home, mode):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        seller = through(mode, home, f"http://{address}", TOKEN)
        for refusal in [seller.refusal("list_stores"), seller.refusal("validate_license", license_key=WRONG_KEY)]:
            assert refusal["code"] == "BACKEND_UNAVAILABLE" and "127.0.0.1" in refusal["message"], refusal


def test_a_slow_backend_is_given_up_on_and_a_write_is_left_in_doubt(home, mock):
    def stalling(handler):
        handler.begin(200, {"Content-Length": 1000})
        handler.hang()

    mock.routes |= {STORES: lambda handler: handler.hang(), ACTIVATE: stalling}
    seller = through("gateway", home, mock.url, TOKEN)
    with ThreadPoolExecutor() as pool:
        calls = [
            pool.submit(seller.refusal, "list_stores"),
            pool.submit(seller.refusal, "create_store", name="Tulip"),
            pool.submit(seller.refusal, "activate_license", license_key=WRONG_KEY, device_id="laptop"),
        ]
        assert seller.call("validate_license", license_key=WRONG_KEY) == NO_LICENSE
    assert [call.result()["code"] for call in calls] == ["BACKEND_UNAVAILABLE"] * 3
    assert [IN_DOUBT in call.result()["message"] for call in calls] == [False, True, True]
    assert len(mock.seen) == 4


@pytest.mark.parametrize("ending", ["", "/mcp", "/plugins"])
def test_a_url_with_the_wrong_ending_is_explained(backend, home, ending):
    home.configure(remote_config(backend.server.origin).replace(API, ending))
    seller = Caller(home.stdio(*ONLY, env={"SELLER_KEY": backend.seller().token}))
    assert API in seller.refusal("list_stores")["message"]
