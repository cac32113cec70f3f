"""What one host of a cluster does, the others know."""

import json

import pytest

from support.clustered_hosts import Cluster, together
from support.harness import MODERN, PATIENCE, eventually, payload, text
from support.mcp_fixtures import CONFORMANCE, WATCHED, steps
from support.mcp_wire import ANSWERS, CAN_ANSWER, ERAS, KEY, YES, Client
from support.postgres_server import unique
from support.sign_in_flow import RoamingFlow, config

pytestmark = pytest.mark.xdist_group("cluster-sharing")

GUESTS = ["conformance", "puppet", "echo"]
ONLY = ("--only", ",".join(GUESTS))
CONFIG = f"""{config()}{CONFORMANCE}
[plugins.puppet]
sql = true
approve = "writes"
config.init = [{{ migrate = ["CREATE TABLE marks (name text)"] }}]
"""


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    with Cluster(postgres, tmp_path_factory.mktemp("sharing"), ["puppet"]) as site:
        site.members = site.hosts(3, *ONLY, toml=CONFIG, guests=GUESTS)
        # A home where no host runs.
        site.operator = site.home(CONFIG)
        site.token = site.operator.key("admin", "--servers", "*,yard")
        yield site


def clients(site, revision=MODERN, token=None):
    return [Client(host, revision, CAN_ANSWER, token or site.token) for host in site.members]


def replying(result):
    replies = {key: ANSWERS[question["method"]] for key, question in result["inputRequests"].items()}
    return {"requestState": result["requestState"], "inputResponses": replies}


def test_each_round_of_questions_may_go_to_another_host(site):
    first, second, third = clients(site)
    tool = "test_input_required_result_multi_round"
    asked_again = second.call(tool, **replying(first.call(tool)))
    assert text(third.call(tool, **replying(asked_again))) == "Ada likes green."


def test_a_question_is_answered_neither_by_another_key_nor_in_another_cluster(site, tmp_path):
    call = {"name": "test_input_required_result_request_state"}
    answering = call | replying(clients(site)[0].result("tools/call", call))
    twin = site.operator.key("twin", "--user", "admin")
    assert clients(site, token=twin)[1].rpc("tools/call", answering)["error"]["code"] == -32602

    with Cluster(site.postgres, tmp_path) as other:
        ours, theirs = (
            Client(each.home(CONFORMANCE, ["conformance"]).stdio("--only", "conformance"), MODERN, CAN_ANSWER)
            for each in (site, other)
        )
        answering = call | replying(ours.result("tools/call", call))
        assert theirs.rpc("tools/call", answering)["error"]["code"] == -32602
        assert text(ours.result("tools/call", answering)) == "state-ok: true"


def test_an_approval_is_good_once_over_the_cluster(site):
    write = steps({"sql": "INSERT INTO marks VALUES ('approved')"}, tool="puppet-write")
    racers = clients(site) + clients(site) + clients(site)
    yes = {"requestState": racers[0].result("tools/call", write)["requestState"], "inputResponses": {KEY: YES}}
    answers = together(lambda client: client.rpc("tools/call", write | yes), racers)
    assert sorted("has been used" in json.dumps(answer) for answer in answers) == [False] + [True] * 8

    [newcomer] = site.hosts(1, *ONLY, toml=CONFIG, guests=GUESTS)
    late = Client(newcomer, MODERN, CAN_ANSWER, site.token)
    assert "has been used" in late.rpc("tools/call", write | yes)["error"]["message"]
    assert payload(late.result("tools/call", steps({"sql": "SELECT name FROM marks"}))) == [{"name": "approved"}]
    newcomer.stop()


@pytest.mark.parametrize("revision", ERAS)
def test_a_revoked_key_is_refused_and_its_streams_close_on_every_host(site, revision):
    token = site.operator.key(name := unique("revoked"))
    streams = [client.listen() for client in clients(site, revision, token)]
    site.operator.run("key", "revoke", name)
    assert all(stream.ended.wait(PATIENCE) for stream in streams)
    assert [host.status_for(token) for host in site.members] == [401] * 3
    changes = [entry["kind"] for entry in site.operator.entries() if entry.get("name") == name]
    assert changes == ["key_added", "key_removed"]


def test_keys_made_at_once_in_several_homes_are_all_kept_and_a_name_is_taken_once(site):
    homes = [host.home for host in site.members] * 2
    tokens = together(lambda home: home.key(unique("racer")), homes)
    assert all(site.members[0].status_for(token) == 200 for token in tokens)
    exits = together(lambda home: home.run("key", "create", "contested", check=False).returncode, homes)
    assert sorted(exits) == [0] + [1] * 5
    assert not [home for home in homes if (home.path / "keys.json").exists()]


def test_a_keys_last_use_is_shared(site):
    token = site.operator.key("watched")

    def last_used():
        keys = payload(site.members[0].call("yard-list_keys", token=site.token))["keys"]
        return [key.get("lastUsed") for key in keys if key["name"] == "watched"] not in ([], [None])

    assert not last_used()
    site.members[2].tools(token=token)
    eventually(last_used)


def test_a_switch_and_a_title_reach_every_host_and_are_journaled_once(site):
    listeners = clients(site)
    for client in listeners:
        client.listen()
    for host, action in zip(site.members, ["disable", "enable"], strict=False):
        payload(host.call(f"yard-{action}_server", {"server": "echo"}, token=site.token))
        for client in listeners:
            client.notified("tools/list_changed")
            eventually(lambda: ("echo-echo" in client.server.tools(token=site.token)) == (action == "enable"))  # noqa: B023

    def titles():
        found = [payload(host.call("yard-get_server", {"server": "echo"}, token=site.token)) for host in site.members]
        return {each["server"]["title"] for each in found}

    site.members[2].call("yard-set_title", {"server": "echo", "title": "Parrot"}, token=site.token)
    eventually(lambda: titles() == {"Parrot"})
    changes = [entry["kind"] for entry in site.operator.entries() if entry["kind"].startswith("switch_")]
    assert changes == ["switch_added", "switch_removed", "switch_added"]


def test_a_restart_drops_the_plugins_memory_on_every_host(site):
    hosts = site.hosts(2, "--only", "probe", guests=["probe"])
    for host in hosts:
        host.call("probe-remember", {"text": "kept"}, token=site.token)
        assert text(host.call("probe-recall", token=site.token)) == "kept"
    payload(hosts[0].call("yard-restart_server", {"server": "probe"}, token=site.token))
    eventually(lambda: all(text(host.call("probe-recall", token=site.token)) == "" for host in hosts))
    for host in hosts:
        host.stop()


@pytest.mark.parametrize("revision", ERAS)
def test_a_plugins_notices_reach_the_clients_of_every_host_once(site, revision):
    listeners = clients(site, revision)
    for client in listeners:
        client.listen(uris=[WATCHED])
    topics = {
        "resource_update": "resources/updated",
        "tool_change": "tools/list_changed",
        "prompt_change": "prompts/list_changed",
    }
    for host, (trigger, topic) in zip(site.members, topics.items(), strict=True):
        host.call(f"test_trigger_{trigger}", token=site.token)
        for client in listeners:
            client.notified(topic)
    for client in listeners:
        assert [len(client.notices(topic)) for topic in topics.values()] == [1, 1, 1]


def test_a_notice_too_long_for_postgresql_does_no_harm(site):
    [client, listener, _] = clients(site)
    listener.listen(uris=[WATCHED])
    client.result("tools/call", steps({"resource_updated": "test://" + "x" * 20_000}))
    client.call("test_trigger_resource_update")
    assert listener.notified("resources/updated")["uri"] == WATCHED


def test_each_step_of_a_sign_in_may_go_to_another_host(site):
    flow = RoamingFlow(site)
    first = flow.sign_in()
    second = flow.refresh(first).json()
    assert flow.admitted_by(first) == flow.admitted_by(second) == 3
    site.operator.run("key", "revoke", flow.name)
    eventually(lambda: flow.admitted_by(second) == 0)


def test_a_reused_refresh_token_ends_its_sign_in_on_every_host(site):
    flow = RoamingFlow(site)
    first, bystander = flow.sign_in(), flow.sign_in()
    second = flow.refresh(first).json()
    assert flow.admitted_by(second) == 3
    assert flow.refresh(first).json()["refresh_token"] == second["refresh_token"]
    flow.end(second)
    eventually(lambda: flow.admitted_by(second) == 0)
    assert flow.admitted_by(bystander) == 3


def test_a_code_works_once_over_the_cluster(site):
    flow = RoamingFlow(site)
    assert sorted(answer.status for answer in together(flow.redeem, [flow.code()] * 6)) == [200] + [400] * 5


def test_rate_limits_and_metrics_are_each_hosts_own(site):
    token = site.operator.key("slow", "--rate", "1/day")
    assert [host.status_for(token) for host in site.members * 2] == [200] * 3 + [429] * 3
    site.members[0].call("test_image_content", token=site.token)
    counted = [b"test_image_content" in host.fetch("GET", "/metrics", token=site.token).body for host in site.members]
    assert counted == [True, False, False]
