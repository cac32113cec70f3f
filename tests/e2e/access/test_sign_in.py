"""The host as its own OAuth issuer: a person signs a client in with their key."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, urlsplit

import pytest

from support.harness import PATIENCE, eventually, run_client, text
from support.mcp_wire import LEGACY, Client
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


def test_a_loopback_redirect_takes_any_port_and_nothing_else_may_differ(flow):
    uris = ["http://127.0.0.1/any", "http://127.0.0.1:5000/fixed", "http://[::1]:5000/six", "https://localhost:5/tls"]
    client = flow.register(redirect_uris=uris).json()["client_id"]
    for uri, status in {
        "http://127.0.0.1:6000/any": 303,
        "http://127.0.0.1:5000/fixed": 303,
        "http://127.0.0.1:6000/fixed": 303,
        "http://127.0.0.1/fixed": 303,
        "http://[::1]:6000/six": 303,
        "http://127.0.0.1:6000/other": 400,
        "http://127.0.0.1:6000/fixed?more": 400,
        "http://127.0.0.1:6000/six": 400,
        "http://ann@127.0.0.1:6000/fixed": 400,
        "https://localhost:6/tls": 400,
    }.items():
        assert flow.consent(client_id=client, redirect_uri=uri).status == status, uri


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
    third = flow.refresh(second).json()
    assert [refusal(flow.refresh(tokens)) for tokens in (first, second, third)] == ["invalid_grant"] * 3
    assert [flow.admits(tokens) for tokens in (first, third, bystander)] == [False, False, True]
    eventually(lambda: "a sign-in with the key laptop was ended" in flow.server.log)
    assert "refused with invalid_grant" in flow.server.log


def test_connections_that_refresh_at_once_stay_signed_in_with_one_refresh_token(flow):
    tokens = flow.sign_in()
    for _ in range(3):
        with ThreadPoolExecutor(4) as pool:
            renewed = [answer.json() for answer in pool.map(flow.refresh, [tokens] * 4)]
        assert all(map(flow.admits, renewed))
        assert len({each["refresh_token"] for each in renewed} - {tokens["refresh_token"]}) == 1
        tokens = renewed[0]


def test_the_grace_is_short_and_using_it_does_not_lengthen_it(home, flow, clock):
    flow.server.stop()
    flow.server = home.http("--only", "echo,probe", env=clock.env)
    first = flow.sign_in()
    second = flow.refresh(first).json()
    clock.set("+20")
    assert flow.refresh(first).status == 200
    clock.set("+40")
    assert refusal(flow.refresh(first)) == "invalid_grant"
    assert not flow.admits(second)


def test_a_used_code_gets_no_grace_as_a_refresh_token(flow):
    tokens = flow.redeem(code := flow.code()).json()
    assert refusal(flow.refresh({"refresh_token": code})) == "invalid_grant"
    assert not flow.admits(tokens)


def test_an_ended_sign_in_ends_in_every_process_with_its_streams(home, flow):
    other, tokens, bystander = home.http("--only", "echo,probe"), flow.sign_in(), flow.sign_in()
    ended, kept = (Client(other, LEGACY[-1], token=each["access_token"]).listen() for each in (tokens, bystander))
    flow.end(tokens)
    assert other.status_for(tokens["access_token"]) == 401
    assert ended.ended.wait(PATIENCE) and not kept.ended.is_set()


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
    flow.end(tokens)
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
    assert [seen.headers["User-Agent"] for seen in site.seen if seen.path == "/client.json"] == ["toolyard"]


def test_a_document_that_cannot_be_fetched_is_logged_and_clients_can_be_made_to_register(flow, make_origin, home):
    def is_offered():
        metadata = flow.server.fetch("GET", "/.well-known/oauth-authorization-server").json()
        return metadata["client_id_metadata_document_supported"]

    site = make_origin(Authority(home.path / "ca.pem").server_context())
    flow.move_to_loopback()
    page = flow.consent(client_id=f"{site.url}/client.json")
    assert page.status == 400 and b"certificate" not in page.body and is_offered()
    eventually(lambda: "certificate" in flow.server.log and "client_documents = false" in flow.server.log)

    flow.move_to_loopback("client_documents = false")
    eventually(lambda: not is_offered())
    assert flow.admits(flow.sign_in())


@pytest.mark.parametrize("passes_well_known", [False, True], ids=["only its own path", "the root's documents too"])
def test_the_official_client_signs_in_to_a_site_under_a_path(home, flow, origin, passes_well_known):
    def relay(handler):
        # A stream would never end, and a client does without one.
        if handler.command == "GET" and handler.path.endswith("/tools/mcp") and "well-known" not in handler.path:
            return handler.answer(b"", 405)
        path = handler.path.removeprefix("/team/tools")
        if path == handler.path and not (passes_well_known and path.startswith("/.well-known/")):
            return handler.answer(b"", 404)
        answer = flow.server.fetch(handler.command, path, handler.body or None, dict(handler.headers))
        kept = {name: value for name, value in answer.headers.items() if name.lower() != "content-length"}
        handler.answer(answer.body, answer.status, **kept)

    origin.fallback = relay
    site = f"{origin.url}/team/tools"
    home.configure(config(site))
    eventually(lambda: site in flow.server.post("tools/list").headers["WWW-Authenticate"])
    assert text(run_client("oauth_sign_in.mjs", f"{site}/mcp", flow.key)["result"]) == "ann"

    asked = [seen.path for seen in origin.seen]
    assert ("/team/tools/.well-known/openid-configuration" in asked) != passes_well_known
    metadata = flow.server.fetch("GET", "/.well-known/oauth-protected-resource/team/tools/mcp").json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (f"{site}/mcp", [site])
    assert b'href="page.css"' in flow.server.fetch("GET", flow.path()).body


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
