"""The host as its own OAuth issuer: a person signs a client in with their key."""

import json
from urllib.parse import parse_qsl, urlsplit

import pytest

from support.harness import PATIENCE, eventually, run_client, text
from support.outside_servers import Authority
from support.sign_in_flow import CHALLENGE, REDIRECT, SITE, Flow, config, refusal
from support.stored_journal import entry_for, stored_bytes


@pytest.fixture
def flow(home):
    return Flow(home)


def test_the_official_client_signs_in_through_the_consent_page(home, flow):
    flow.move_to_loopback()
    seen = run_client("oauth_sign_in.mjs", flow.server.url, flow.key)
    assert text(seen["result"]) == "ann"
    assert entry_for(home, seen["result"])["key"] == "laptop"
    [entry] = home.entries("--kind", "client_signed_in")
    assert (entry["name"], entry["now"]) == ("laptop", {"client": "test", "redirect": "http://127.0.0.1/callback"})


def test_in_a_browser_the_page_shows_names_as_text_and_sends_the_person_back(flow, browser, origin):
    name, redirect = '</title><img src=x onerror="alert(1)"><b>App</b>', f"{origin.url}/callback"
    flow.move_to_loopback()
    flow.client = flow.register(client_name=name, redirect_uris=[redirect]).json()["client_id"]
    address = flow.server.origin + flow.path(redirect_uri=redirect)
    with browser.new_context() as context:
        page = context.new_page()

        def press(button):
            with page.expect_navigation():
                page.get_by_role("button", name=button).click()
            return dict(parse_qsl(urlsplit(page.url).query))

        assert "frame-ancestors 'none'" in page.goto(address).headers["content-security-policy"]
        assert name in page.locator("h1").inner_text() and redirect in page.locator("main").inner_text()
        assert page.locator("img, b").count() == 0
        assert press("Deny") == {"error": "access_denied", "state": "a b&c", "iss": flow.server.origin}

        page.goto(address)
        page.get_by_label("Your Toolyard key").fill("yard_wrong")
        press("Allow")
        assert "not valid" in page.get_by_role("alert").inner_text()
        page.get_by_label("Your Toolyard key").fill(flow.key)
        answer = press("Allow")
    assert flow.admits(flow.redeem(answer["code"], redirect_uri=redirect).json())
    assert flow.key not in str([(seen.path, seen.headers.items(), seen.body) for seen in origin.seen])


def test_a_token_has_its_keys_scope_and_dies_with_it(home, flow):
    tokens, pending = flow.sign_in(), flow.code()
    tools = flow.server.tools(token=tokens["access_token"])
    assert tools == flow.server.tools(token=flow.key)
    assert "probe-whoami" in tools and not tools.keys() & {"probe-env", "echo-echo"}
    assert flow.server.fetch("GET", "/plugins/probe/", token=tokens["access_token"]).status in (403, 404)
    home.run("key", "revoke", "laptop")
    home.key("laptop")
    eventually(lambda: not flow.admits(tokens))
    assert [refusal(flow.refresh(tokens)), refusal(flow.redeem(pending))] == ["invalid_grant"] * 2


def test_only_a_key_signs_in_and_only_an_access_token_calls(flow):
    tokens, code = flow.sign_in(), flow.code()
    for other in [flow.key[:-4], tokens["access_token"], tokens["refresh_token"]]:
        assert flow.consent(key=other).status == 403
    for other in [flow.client, code, tokens["refresh_token"]]:
        assert flow.server.status_for(other) == 401
    assert flow.consent(headers={"Origin": "https://other.example.com"}).status == 403


def test_a_faulty_request_is_shown_an_error_and_never_redirected(flow):
    endings = ["/", "/more", "?x=1", "#x", "/../callback"]
    others = ["https://app.example.com:8443/callback", "http://app.example.com/callback", REDIRECT.upper(), None]
    for changes in [
        *({"redirect_uri": uri} for uri in [REDIRECT + ending for ending in endings] + others),
        {"code_challenge": None},
        {"code_challenge_method": None},
        {"code_challenge_method": "plain"},
        {"response_type": "token"},
        {"resource": "https://other.example.com/mcp"},
        {"client_id": "unregistered"},
        {"client_id": flow.client[:-6] + "AAAAAA"},
    ]:
        for answer in [flow.server.fetch("GET", flow.path(**changes)), flow.consent(**changes)]:
            assert (answer.status, answer.headers["Location"]) == (400, None), changes


def test_a_loopback_redirect_takes_any_port_only_if_it_was_registered_with_none(flow):
    client = flow.register(redirect_uris=["http://127.0.0.1/any", "http://127.0.0.1:5000/fixed"]).json()["client_id"]
    for path, status in {":6000/any": 303, ":5000/fixed": 303, ":6000/fixed": 400, ":6000/other": 400}.items():
        assert flow.consent(client_id=client, redirect_uri=f"http://127.0.0.1{path}").status == status, path


def test_a_code_needs_its_verifier_client_and_redirect_and_works_once(flow):
    for changes, expected in [
        ({"code_verifier": "w" * 50}, "invalid_grant"),
        ({"code_verifier": CHALLENGE}, "invalid_grant"),
        ({"code_verifier": None}, "invalid_request"),
        ({"client_id": flow.register().json()["client_id"]}, "invalid_grant"),
        ({"redirect_uri": REDIRECT + "2"}, "invalid_grant"),
        ({"resource": "https://other.example.com/mcp"}, "invalid_target"),
        ({"grant_type": "password"}, "unsupported_grant_type"),
    ]:
        assert refusal(flow.redeem(flow.code(), **changes)) == expected, changes
    assert refusal(flow.refresh({"refresh_token": flow.code()})) == "invalid_grant"

    answer = flow.redeem(code := flow.code(), resource=f"{SITE}/mcp")
    assert answer.headers["Cache-Control"] == "no-store" and flow.admits(answer.json())
    assert refusal(flow.redeem(code)) == "invalid_grant"
    assert not flow.admits(answer.json())


def test_refresh_tokens_rotate_and_a_reused_one_ends_that_sign_in(flow):
    first, bystander = flow.sign_in(), flow.sign_in()
    assert first["expires_in"] == 900
    assert refusal(flow.refresh(first, client_id=flow.register().json()["client_id"])) == "invalid_grant"
    second = flow.refresh(first).json()
    assert second["refresh_token"] != first["refresh_token"] and flow.admits(second)
    assert [refusal(flow.refresh(first)), refusal(flow.refresh(second))] == ["invalid_grant"] * 2
    assert [flow.admits(tokens) for tokens in (first, second, bystander)] == [False, False, True]


def test_a_sign_in_survives_a_restart_though_no_token_is_stored(home, flow):
    tokens = flow.sign_in()
    flow.server.stop()
    stored = stored_bytes(home) + b"".join(
        path.read_bytes() for path in home.path.glob("data/[hl]o*/*") if path.is_file()
    )
    for secret in [flow.key, tokens["access_token"], tokens["refresh_token"]]:
        assert secret[-30:].encode() not in stored
    assert (home.path / "data/host/token.key").stat().st_mode & 0o077 == 0
    flow.start()
    assert flow.admits(tokens) and flow.admits(flow.refresh(tokens).json())


def test_an_ended_sign_in_stays_ended_after_a_restart(flow):
    tokens = flow.sign_in()
    assert [flow.refresh(tokens).status for _ in range(2)] == [200, 400]
    flow.server.stop()
    flow.start()
    assert not flow.admits(tokens)


def test_registration_is_bounded(flow):
    unsafe = ["http://app.example.com/", "javascript:alert(1)", "data:text/html,x", f"{REDIRECT}#x", "/callback"]
    unsafe += ["https://app.example.com@other.example.com/", "https://:app.example.com@other.example.com/"]
    for uris in [[], [REDIRECT] * 11, [REDIRECT + "x" * 2000], *([REDIRECT, uri] for uri in unsafe)]:
        assert refusal(flow.register(redirect_uris=uris)) == "invalid_redirect_uri", uris
    assert refusal(flow.register(redirect_uris=None)) == "invalid_client_metadata"
    assert flow.register(client_name="x" * 20_000).status == 413
    assert flow.register(client_name="x" * 500).json()["client_name"] == "x" * 100
    assert flow.register(redirect_uris=["cursor://app/callback"]).status == 201
    eventually(lambda: any(flow.register().status == 429 for _ in range(200)))


def test_a_client_may_be_the_url_of_its_metadata_document(home, flow, make_origin):
    site = make_origin(Authority(home.path / "ca.pem").server_context())
    flow.client, trust = f"{site.url}/client.json", '[network]\nca = "ca.pem"\n'
    document = json.dumps({"client_id": flow.client, "client_name": "Described", "redirect_uris": [REDIRECT]}).encode()
    site.routes["/client.json"] = site.routes["/copy.json"] = lambda handler: handler.answer(document)

    # A stranger names the URL, so a public host must not be led to its own machine.
    flow.server.stop()
    home.configure(config(more=trust))
    flow.start()
    assert flow.consent().status == 400 and not site.seen

    flow.move_to_loopback(trust)
    assert b"Described (described by 127.0.0.1)" in flow.server.fetch("GET", flow.path()).body
    assert flow.admits(flow.sign_in())
    for changes in [{"client_id": f"{site.url}/copy.json"}, {"client_id": f"{site.url}/text"}, {"redirect_uri": SITE}]:
        assert flow.consent(**changes).status == 400, changes


@pytest.mark.parametrize(
    ("toml", "complaint"),
    [
        ('[http.oauth]\nissuer = "self"\n', "needs `public_url`"),
        (config("http://tools.example.com"), "with https"),
        (config(more='scopes.all = { servers = ["*"] }'), "takes no `scopes`"),
    ],
    ids=["no public URL", "plain HTTP", "scopes"],
)
def test_an_unsafe_set_up_does_not_start(home, toml, complaint):
    home.drop("echo").configure(toml)
    done = home.run("serve", "--http", "127.0.0.1:0", "--only", "echo", check=False, timeout=PATIENCE)
    assert done.returncode != 0 and complaint in done.stderr
