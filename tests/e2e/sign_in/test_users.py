"""Each user of a shared host signs in to a remote server as themselves."""

import json
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from support.harness import MODERN, error, eventually, payload, text
from support.mcp_wire import ERAS, Client
from support.oauth_issuer import EcKey, Issuer
from support.protected_servers import SECRET, link_in, sign_in_as, whoami
from support.sandboxed import configure, toml
from support.signing_in import Browser, log_in
from support.upstream_servers import upstream

OPENS_LINKS = {"elicitation": {"url": {}}}


@pytest.fixture
def make_host(home, remote, issuer):
    """A host that the operator has signed in to. `host.keys` has a key for each of two users."""

    def make(top="", **settings):
        configure(home, top, up=upstream(remote.url, net=[remote.origin, issuer.url], **{"oauth": {}} | settings))
        log_in(home, "up", env=SECRET)
        keys = {user: home.key(f"{user}-laptop", "--user", user) for user in ["ann", "bob"]}
        host = home.http("--only", "up", env=SECRET)
        host.keys = keys
        assert "up-whoami" in host.tools(token=keys["ann"])
        return host

    return make


@pytest.fixture
def host(make_host):
    return make_host()


def link_for(host, user):
    return link_in(host.call("up-whoami", token=host.keys[user]))


def callers(remote):
    return {visit.account for visit in remote.visits if visit.method == "tools/call"} - {None}


@pytest.mark.parametrize("isolation", ["caller", "shared", "call"])
def test_each_user_has_their_own_token_and_session(make_host, home, remote, isolation):
    host = make_host(isolation=isolation)
    sign_in_as(host, host.keys["ann"], "ann@there")
    link_for(host, "bob")
    assert callers(remote) == set()
    sign_in_as(host, host.keys["bob"], "bob@there")
    for _ in range(2):
        assert [whoami(host, token=key) for key in host.keys.values()] == ["ann@there", "bob@there"]
    assert whoami(home) == "olga"
    uses = {(visit.session, visit.account) for visit in remote.visits if visit.session}
    assert len(uses) == len(dict(uses))


def test_a_sign_in_belongs_to_the_user_and_not_to_one_key(host, home):
    sign_in_as(host, host.keys["ann"], "ann@there")
    phone = home.key("phone", "--user", "ann")
    eventually(lambda: host.status_for(phone) == 200)
    assert whoami(host, token=phone) == "ann@there"
    home.run("key", "revoke", "ann-laptop")
    assert whoami(host, token=phone) == "ann@there"


def test_a_users_sign_in_ends_with_their_last_key(host, home):
    for user, key in host.keys.items():
        sign_in_as(host, key, user)
    home.run("key", "revoke", "ann-laptop")
    host.keys["ann"] = home.key("another", "--user", "ann")
    eventually(lambda: host.status_for(host.keys["ann"]) == 200)
    link_for(host, "ann")
    assert whoami(host, token=host.keys["bob"]) == "bob"
    assert [(entry["name"], entry["user"]) for entry in home.entries("--kind", "server_signed_out")] == [("up", "ann")]


@pytest.mark.parametrize("user", ["local", "operator"])
def test_no_users_name_gives_the_operators_token(host, home, remote, user):
    key = home.key("sly", "--user", user)
    eventually(lambda: host.status_for(key) == 200)
    link_in(host.call("up-whoami", token=key))
    assert callers(remote) == set()


@pytest.mark.parametrize("revision", ERAS)
def test_a_client_that_opens_links_is_asked_to_and_its_call_then_runs(host, remote, revision):
    client = Client(host, revision, OPENS_LINKS, host.keys["ann"])
    sent = client.start("tools/call", call := {"name": "up-whoami", "arguments": {}})
    if revision == MODERN:
        asking = client.answer_to(sent)["result"]
        [(key, question)] = asking["inputRequests"].items()
        answers = {"inputResponses": {key: {"action": "accept"}}, "requestState": asking["requestState"]}
        sent = client.start("tools/call", call | answers)
    else:
        question = client.receive(lambda message: message.get("method") == "elicitation/create")
        assert question["params"]["elicitationId"]
        client.send({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept"}})
    assert question["params"]["mode"] == "url"
    Browser("ann@there").sign_in(question["params"]["url"], {"key": host.keys["ann"]})
    assert payload(client.answer_to(sent)["result"]) == "ann@there"
    assert len(remote.requests("tools/call")) == 1


@pytest.mark.parametrize("revision", ERAS)
@pytest.mark.parametrize(("abilities", "questions"), [(OPENS_LINKS, 1), ({"elicitation": {}}, 0)])
def test_a_client_that_declines_or_has_only_forms_gets_the_link_in_words(host, revision, abilities, questions):
    client = Client(host, revision, abilities, host.keys["ann"])
    decline = {"elicitation/create": {"action": "decline"}}
    answer, asked = client.converse("tools/call", {"name": "up-whoami", "arguments": {}}, decline)
    assert (link_in(answer["result"]), len(asked)) == (link_for(host, "ann"), questions)


def test_the_pages_work_in_a_real_browser(host, browser):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(link_for(host, "ann"))
        page.get_by_label("Your Toolyard key").fill(host.keys["bob"])
        page.get_by_role("button", name="Go on to up").click()
        expect(page.get_by_role("alert")).to_contain_text("made for someone else")
        page.get_by_label("Your Toolyard key").fill(host.keys["ann"])
        page.get_by_role("button", name="Go on to up").click()
        page.get_by_label("Account").fill("ann@there")
        page.get_by_role("button", name="Allow").click()
        expect(page.get_by_role("heading", name="You are signed in to up")).to_be_visible()
    assert whoami(host, token=host.keys["ann"]) == "ann@there"


def test_a_link_works_only_with_its_users_key_from_its_own_page(host, home, issuer):
    narrow = home.key("narrow", "--user", "ann", "--servers", "collections")
    eventually(lambda: host.status_for(narrow) == 200)
    link, issuer_requests = link_for(host, "ann"), len(issuer.set())
    assert "ann" not in urlsplit(link).query
    for key, headers in [
        (host.keys["bob"], {}),
        ("", {}),
        ("yard_wrong", {}),
        (narrow, {}),
        (host.keys["ann"], {"Origin": issuer.url}),
    ]:
        page = Browser().fetch(link, {"key": key}, headers)
        assert (page.status, page.headers["Set-Cookie"]) == (403, None)
    assert len(issuer.set()) == issuer_requests


def test_the_issuers_address_gives_nothing_when_it_is_passed_on(host, issuer):
    anns, bobs = Browser("ann@there"), Browser("bob@there")
    at_the_issuer = anns.fetch(link_for(host, "ann"), {"key": host.keys["ann"]}).headers["Location"]
    callback = bobs.way_back(at_the_issuer)
    assert bobs.fetch(callback).status == 400
    bobs.fetch(link_for(host, "bob"), {"key": host.keys["bob"]})
    assert bobs.fetch(callback).status == 400
    assert len(issuer.requests("token")) == 1
    assert link_for(host, "ann") != link_for(host, "bob")


def test_a_callback_works_once_and_only_in_its_browser(host):
    anns = Browser("ann@there")
    callback = anns.way_back(link_for(host, "ann"), {"key": host.keys["ann"]})
    assert [browser.fetch(callback).status for browser in (Browser(), anns, anns)] == [400, 200, 400]
    assert whoami(host, token=host.keys["ann"]) == "ann@there"


def test_a_key_that_is_revoked_meanwhile_cannot_finish_a_sign_in(host, home):
    phone = home.key("phone", "--user", "ann")
    thiefs = Browser("thief@there")
    callback = thiefs.way_back(link_for(host, "ann"), {"key": host.keys["ann"]})
    home.run("key", "revoke", "ann-laptop")
    eventually(lambda: host.status_for(host.keys["ann"]) == 401)
    assert thiefs.fetch(callback).status != 200
    link_in(host.call("up-whoami", token=phone))


def test_a_user_steps_up_by_the_same_link(host):
    sign_in_as(host, key := host.keys["ann"], "ann@there")
    Browser("ann@there").sign_in(link_in(host.call("up-edit", token=key)), {"key": key})
    assert payload(host.call("up-edit", token=key)) == "ann@there"


def test_resources_and_prompts_are_the_users_own(make_host, remote):
    def dispatch(method, exchange):
        mine = f"notes://{exchange.account}"
        results = {
            "resources/list": {"resources": [{"uri": mine, "name": f"the diary of {exchange.account}"}]},
            "resources/read": {"contents": [{"uri": exchange.params.get("uri"), "text": exchange.account}]},
            "prompts/list": {"prompts": [{"name": "hello"}]},
            "prompts/get": {"description": exchange.account, "messages": []},
            "server/discover": {"supportedVersions": [MODERN], "capabilities": offers},
        }
        return exchange.result(results[method]) if method in results else usual(method, exchange)

    offers = {"tools": {}, "resources": {}, "prompts": {}}
    usual, remote.dispatch, remote.revision = remote.dispatch, dispatch, MODERN
    host = make_host()
    ann = Client(host, token=host.keys["ann"])
    assert "olga" not in json.dumps(ann.rpc("resources/list"))
    assert "/oauth/servers/up?user=" in json.dumps(ann.rpc("prompts/get", {"name": "up-hello"}))
    sign_in_as(host, host.keys["ann"], "ann")
    assert ann.result("prompts/get", {"name": "up-hello"})["description"] == "ann"
    [resource] = ann.result("resources/list")["resources"]
    assert ann.result("resources/read", {"uri": resource["uri"]})["contents"][0]["text"] == "ann"
    assert "the diary of ann" in resource["name"]


@pytest.mark.parametrize("oauth", [{}, {"shared": True}], ids=["own", "shared"])
def test_an_anonymous_caller_gets_no_token_and_no_link(make_host, remote, oauth):
    host = make_host('http.anonymous = { servers = ["up"] }', oauth=oauth)
    failure = error(host.call("up-whoami"))
    assert failure["code"] == "SIGN_IN_REQUIRED" and "anonymous" in failure["message"]
    assert "/oauth/" not in failure["message"] and callers(remote) == set()


@pytest.mark.parametrize(
    ("oauth", "account"),
    [
        ({"shared": True}, "olga"),
        ({"client_id": "robot", "client_secret": {"env": "SECRET"}, "client_credentials": True}, "robot"),
    ],
)
def test_a_shared_sign_in_serves_every_user_and_has_no_pages(make_host, oauth, account):
    host = make_host(oauth=oauth)
    assert [whoami(host, token=key) for key in host.keys.values()] == [account] * 2
    assert host.fetch("GET", "/oauth/servers/up").status == 404


def test_the_operator_ends_one_users_sign_in_or_everyones(host, home, issuer):
    for user, key in host.keys.items():
        sign_in_as(host, key, user)
    home.run("logout", "up", "--user", "ann")
    link_for(host, "ann")
    assert (whoami(host, token=host.keys["bob"]), whoami(home)) == ("bob", "olga")
    assert "Ended 2 sign-ins" in home.run("logout", "up", "--all").stderr
    assert "bob" not in text(host.call("up-whoami", token=host.keys["bob"]))
    assert not any(issuer.about(token)["active"] for token in issuer.tokens())
    users = {
        kind: [entry["user"] for entry in home.entries("--kind", f"server_signed_{kind}")] for kind in ["in", "out"]
    }
    assert users == {"in": ["local", "ann", "bob"], "out": ["ann", None]}


def test_a_user_keeps_working_when_the_operators_sign_in_ends(make_host, home, remote):
    host = make_host(config={"url": remote.url, "refresh": "1s"})
    sign_in_as(host, host.keys["ann"], "ann@there")
    home.run("logout", "up")
    remote.visits.clear()
    eventually(lambda: sum(not visit.token for visit in remote.visits) > 1)
    assert whoami(host, token=host.keys["ann"]) == "ann@there"


def test_links_and_the_clients_document_use_the_public_url(make_host):
    host = make_host('http.public_url = "https://tools.example.com"')
    pages = "https://tools.example.com/oauth/servers/up"
    assert link_for(host, "ann").startswith(f"{pages}?user=")
    document = host.fetch("GET", "/oauth/servers/up/client.json").json()
    assert (document["client_id"], document["redirect_uris"]) == (f"{pages}/client.json", [f"{pages}/callback"])


def test_an_issuer_that_reads_documents_knows_the_host_by_its_own(make_host, remote):
    host = make_host('http.public_url = "https://tools.example.com"')
    remote.become_own_issuer(client_id_metadata_document_supported=True)
    link = link_for(host, "ann").replace("https://tools.example.com", host.origin)
    page = Browser().fetch(link, {"key": host.keys["ann"]})
    asked = dict(parse_qsl(urlsplit(page.headers["Location"]).query))
    assert asked["client_id"] == "https://tools.example.com/oauth/servers/up/client.json"
    assert {"HttpOnly", "SameSite=Lax", "Secure"} <= set(page.headers["Set-Cookie"].split("; "))


def test_a_user_from_an_outside_provider_signs_in_with_a_key_that_is_made_for_them(make_host, home):
    provider, site = Issuer(EcKey("one")), "https://tools.example.com"
    try:
        oauth = {"issuer": provider.url, "scopes": {"tools:up": {"servers": ["up"]}}}
        host = make_host(f"http = {toml({'public_url': site, 'oauth': oauth})}")
        token = provider.token(site, scope="tools:up")
        link = link_in(host.call("up-whoami", token=token)).replace(site, host.origin)
        key = home.key("anns", "--user", "oauth:ann", "--servers", "up")
        eventually(lambda: host.status_for(key) == 200)
        assert [Browser().fetch(link, {"key": given}).status for given in (host.keys["ann"], key)] == [403, 303]
    finally:
        provider.stop()
