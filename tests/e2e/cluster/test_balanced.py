"""Three hosts behind nginx look like one."""

import contextlib
import json
import re
import subprocess
from collections import Counter

import pytest

from support.clustered_hosts import Cluster, free_port
from support.commerce_sellers import Caller, race, seats
from support.dashboard_session import Session
from support.harness import MODERN, NODE, PATIENCE, eventually, receipt, run_client, text
from support.mcp_fixtures import CONFORMANCE, SUITE, WATCHED
from support.mcp_wire import CAN_ANSWER, ERAS, LEGACY, Client, notification
from support.sign_in_flow import RoamingFlow, config

pytestmark = pytest.mark.xdist_group("cluster-balanced")

CONFIG = f"""{config()}
[http.anonymous]
servers = ["conformance", "commerce"]
rate = "1000000/s"
{CONFORMANCE}"""


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    with Cluster(postgres, tmp_path_factory.mktemp("balanced")) as site:
        options = {"toml": CONFIG, "guests": ["conformance", "probe"]}
        site.members = site.hosts(3, "--only", "conformance,probe,commerce", **options)
        site.ports = {host.port for host in site.members}
        site.operator = site.members[0].home
        for host in site.members:
            # The conformance suite times some answers, which must not include compiling.
            host.call("test_simple_text")
        site.round_robin, site.sticky = site.balancer(site.members), site.balancer(site.members, sticky=True)
        yield site


@contextlib.contextmanager
def hosts_that_answer(balancer):
    before, ports = len(balancer.ports_used()), set()
    yield ports
    ports.update(balancer.ports_used()[before:])


def test_the_conformance_suite_passes_through_round_robin(site, tmp_path):
    command = [NODE, SUITE, "server", "--url", site.round_robin.url, "--requirements", MODERN, "-o", tmp_path]
    with hosts_that_answer(site.round_robin) as used:
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert used == site.ports

    unscored = re.findall(r"(?m)^  \S (\S+) \(", done.stdout.partition("Not scored")[2])
    scored = [
        path for path in tmp_path.glob("*") if re.fullmatch(r"server-(.+)-\d{4}-.+", path.name)[1] not in unscored
    ]
    assert len(scored) == 37
    for path in scored:
        assert {check["status"] for check in json.loads((path / "checks.json").read_text())} - {"INFO"} == {
            "SUCCESS"
        }, path


def test_100_racing_activations_of_a_3_seat_licence_admit_exactly_3(site):
    seller, buyer = Caller(site.round_robin, site.operator.key("seller")), Caller(site.round_robin)
    (license_id, key), devices = seller.license(max_activations=3), [f"device{index}" for index in range(100)]
    with hosts_that_answer(site.round_robin) as used:
        codes = race([buyer], key, devices)
    assert used == site.ports
    assert Counter(codes) == {"VALID": 3, "TOO_MANY_ACTIVATIONS": 97}
    assert seats(seller, license_id) == {device for device, code in zip(devices, codes, strict=True) if code == "VALID"}
    assert seller.call("get_usage")["usage"]["activations"] == 100


def test_a_new_key_works_on_every_host_at_once(site):
    for round in range(5):
        token = site.operator.key(f"fresh{round}")
        assert [host.status_for(token) for host in site.members] == [200] * 3


def test_the_official_client_signs_in_through_the_documented_proxy(site):
    port = free_port()
    # The client signs in only where it is refused without a token.
    hosts = site.hosts(3, "--only", "probe", toml=config(f"http://127.0.0.1:{port}"), guests=["probe"])
    url, key = site.balancer(hosts, sticky=True, port=port).url, site.operator.key("laptop", "--user", "ann")
    assert text(run_client("oauth_sign_in.mjs", url, key)["result"]) == "ann"


@pytest.mark.parametrize("revision", LEGACY[2:])
def test_the_documented_proxy_keeps_an_older_client_on_one_host(site, revision):
    for _ in range(4):
        client = Client(site.sticky, revision, CAN_ANSWER)
        stream = client.listen(uris=[WATCHED])
        answer, _ = client.converse("tools/call", {"name": "test_input_required_result_multi_round"})
        assert text(answer["result"]) == "Ada likes green."
        site.members[0].call("test_trigger_resource_update")
        client.notified("resources/updated")
        assert site.sticky.fetch("DELETE", "/mcp", headers={"Mcp-Session-Id": client.session}).status == 200
        assert stream.ended.wait(PATIENCE)


def test_a_session_stays_on_its_host_when_its_token_is_refreshed(site):
    flow = RoamingFlow(site)
    tokens = flow.sign_in()
    client = Client(site.sticky, LEGACY[-1], CAN_ANSWER, tokens["access_token"])
    for _ in range(5):
        tokens = flow.refresh(tokens).json()
        client.token = tokens["access_token"]
        answer, _ = client.converse("tools/call", {"name": "test_input_required_result_request_state"})
        assert text(answer["result"]) == "state-ok: true"


@pytest.mark.parametrize("revision", ERAS)
def test_the_documented_proxy_spreads_the_clients_of_one_credential(site, revision):
    before = len(site.sticky.ports_used())

    def all_have_answered():
        Client(site.sticky, revision).result("tools/list")
        return set(site.sticky.ports_used()[before:]) == site.ports

    eventually(all_have_answered)


@pytest.mark.parametrize("name", ["Ada", 'é\\"' * 20_000], ids=["a short answer", "a long one"])
def test_an_older_clients_answer_reaches_the_host_that_asked(site, name):
    client = Client(site.members[0], LEGACY[-1], CAN_ANSWER)
    call = client.start("tools/call", {"name": "test_input_required_result_elicitation"})
    question = client.receive(lambda message: "method" in message)
    client.server = site.members[1]
    client.send({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept", "content": {"name": name}}})
    assert text(client.answer_to(call)["result"]) == f"Hello, {name}!"


def test_an_older_client_cancels_and_ends_its_session_through_any_host(site):
    client = Client(site.members[0], LEGACY[-1], CAN_ANSWER)
    stream = client.listen()
    call = client.start("tools/call", {"name": "test_input_required_result_elicitation"})
    waiting = client.exchanges[-1]
    client.receive(lambda message: "method" in message)
    client.server = site.members[1]
    client.send(notification("cancelled", {"requestId": call["id"]}))
    assert waiting.ended.wait(PATIENCE) and not stream.ended.is_set()

    session = {"Mcp-Session-Id": client.session}
    assert site.members[2].fetch("DELETE", "/mcp", headers=session).status == 200
    assert stream.ended.wait(PATIENCE)
    assert site.members[0].post("ping", revision=LEGACY[-1], headers=session).status == 404


def test_an_older_client_works_through_round_robin(site):
    with hosts_that_answer(site.round_robin) as used:
        client = Client(site.round_robin, LEGACY[-1], CAN_ANSWER)
        for _ in range(3):
            answer, _ = client.converse("tools/call", {"name": "test_input_required_result_multi_round"})
            assert text(answer["result"]) == "Ada likes green."
    assert used == site.ports


def test_a_dashboard_sign_in_is_with_one_host_and_its_keys_are_the_clusters(site):
    session = Session(site.operator)
    assert session.origin == site.members[0].origin
    token = session.post("keys", {"name": "made"}).json()["token"]

    def statuses():
        return {host.status_for(token) for host in site.members}

    eventually(lambda: statuses() == {200})
    assert session.post("keys/revoke", {"id": token.split("_")[1]}).status == 200
    eventually(lambda: statuses() == {401})
    for elsewhere, status in [(site.members[1], 401), (site.round_robin, 404)]:
        session.origin = elsewhere.origin
        assert session.get("keys").status == status


def test_the_dashboard_of_any_home_and_the_overview_show_every_hosts_calls(site):
    token, session = site.operator.key("counted", "--servers", "probe,yard"), Session(site.home())
    ids = {receipt(host.call("probe-recall", token=token))["request_id"] for host in site.members}

    def listed():
        return {entry["receipt"]["request_id"] for entry in session.get("receipts?q=probe-recall").json()["entries"]}

    def counted(host):
        overview = json.loads(text(host.call("yard-overview", token=token)))
        return sum(tool["calls"] for tool in overview["tools"] if tool["tool"] == "probe-recall")

    eventually(lambda: listed() == ids)
    eventually(lambda: [counted(host) for host in site.members] == [3] * 3)
    report = session.get("verify").json()
    assert report["damage"] == [] and report["streams"] >= 3
