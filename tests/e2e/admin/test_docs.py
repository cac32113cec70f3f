"""The pages on the admin tools and on running a service say what the product does."""

import json
import re
import shlex
import shutil
import subprocess

import pytest

from support.doc_blocks import blocks, example, named_rows, run_page
from support.harness import BINARY, ROOT, eventually, payload
from support.operated_hosts import HttpsServer, samples
from support.outside_servers import Authority
from support.sandboxed import configure

ADMIN, OPERATIONS = "docs/reference/admin.md", "docs/guides/operations.md"


def test_the_admin_commands_work(home, tmp_path):
    run_page(ADMIN, home, tmp_path / "work")
    assert {"switch_added", "key_added"} <= {entry["kind"] for entry in home.entries()}


def test_every_admin_tool_is_documented_with_its_arguments(home):
    def describe(tool):
        schema = tool["inputSchema"]
        arguments = {name + "?" * (name not in schema.get("required", [])) for name in schema.get("properties", [])}
        return arguments, not tool.get("annotations", {}).get("readOnlyHint")

    tools = home.drop("echo").stdio("--admin", "--only", "echo").tools()
    assert {name: describe(tool) for name, tool in tools.items() if name.startswith("yard-")} == {
        name: (set(re.findall(r"`(.+?)`", cells[0])), "Yes" in cells[1])
        for name, cells in named_rows(ADMIN, "The tools").items()
    }


def test_every_check_is_documented():
    files = [ROOT / "host/toolyard/src/security.rs", *ROOT.glob("host/toolyard/src/security/*.rs")]
    source = "".join(file.read_text() for file in files).replace("APPROVAL,", '"approval",')
    checks = set(re.findall(r'\.found\([^"]*"(\w+)"', source))
    assert checks == named_rows(ADMIN, "The security check").keys() - {"check"}


def test_the_caution_example_becomes_a_finding_that_clients_do_not_see(home):
    [tool] = map(json.loads, blocks(ADMIN, "json"))
    host = configure(home.drop("puppet"), puppet={"config": {"tools": [tool]}}).stdio("--only", "puppet")
    assert "caution" not in json.dumps(host.tools()["puppet-wipe"])
    findings = json.loads(home.run("doctor", "--json", "--only", "puppet").stdout)
    [finding] = [each for each in findings if each["check"] == "plugin_says"]
    assert finding["message"] == "puppet says: " + tool["_meta"]["toolyard/caution"]["message"]


def test_the_scrapers_key_sees_the_documented_metrics_and_can_call_nothing(home, tmp_path):
    run_page(OPERATIONS, home, tmp_path / "work")
    scraper, caller = (tmp_path / "work/prometheus.token").read_text().strip(), home.key("laptop")
    server = home.drop("echo").http("--only", "echo")
    server.call("echo-echo", {"text": "hello"}, token=caller)
    assert server.tools(token=scraper) == {}
    names = {re.sub("_(bucket|sum|count)$", "", key[0]) for key in samples(server, scraper)}
    assert names == named_rows(OPERATIONS, "Metrics").keys()


def test_the_restore_command_brings_back_rows_and_not_a_revoked_key(home, tmp_path):
    home.key("leaked")
    home.call("create_posts", {"fields": {"title": "Kept"}})
    run_page(OPERATIONS, home, tmp_path / "work", language="sh backup")
    home.call("delete_posts", {"id": 1})
    home.run("key", "revoke", "leaked")
    assert "Kept: the key `leaked`" in run_page(OPERATIONS, home, tmp_path / "work", language="sh restore")
    assert payload(home.call("get_posts", {"id": 1}))["title"] == "Kept"
    assert "leaked" not in home.run("key", "list").stdout


def test_every_answer_of_the_health_check_is_documented():
    source = (ROOT / "host/toolyard/src/http/operations.rs").read_text()
    documented = re.findall(r"`(the [^`]+)`", (ROOT / OPERATIONS).read_text())
    assert sorted(re.findall(r'"(the [^"]+)\\n"', source)) == sorted(documented)


def test_a_calls_line_in_the_log_has_documented_members_and_no_arguments(home):
    server = home.drop("echo").configure(example(OPERATIONS, "toml", "log_calls")).stdio("--log-format", "json")
    server.call("echo-echo", {"text": "private"})
    [line] = eventually(lambda: [line for line in map(json.loads, server.log.splitlines()) if line["kind"] == "call"])
    assert line.keys() <= named_rows(OPERATIONS, "Logs").keys()
    assert line["call"]["receipt"]["tool"] == "echo-echo" and "private" not in server.log


def test_the_https_example_serves(home):
    (authority := Authority(home.path / "ca.pem")).server_context()
    key, certificate = re.findall(r"(?s)-----BEGIN.*?END.*?\n", (home.path / "server.pem").read_text())
    (home.path / "privkey.pem").write_text(key)
    (home.path / "fullchain.pem").write_text(certificate + authority.path.read_text())
    assert HttpsServer(home.drop("echo").configure(example(OPERATIONS, "toml", "tls")), authority).health() == 200


def test_the_proxy_example_admits_only_its_public_name(home):
    token = home.key("laptop")
    server = home.drop("echo").configure(example(OPERATIONS, "toml", "proxies")).http("--only", "echo")
    for name, status in {"tools.example.com": 200, "other.example.com": 403}.items():
        assert server.post("tools/list", token=token, headers={"Host": name}).status == status


def test_the_units_command_serves_logs_json_and_stops_cleanly(home):
    [unit] = blocks(OPERATIONS, "ini")
    _, command, option, _, *flags = shlex.split(re.search("ExecStart=(.*)", unit)[1])
    assert (command, option) == ("serve", "--http")
    server = home.drop("echo").http(*flags, "--only", "echo")
    assert json.loads(server.log.splitlines()[0]).keys() <= named_rows(OPERATIONS, "Logs").keys()
    assert server.stop() == 0


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    [unit] = blocks(OPERATIONS, "ini")
    (path := tmp_path / "toolyard.service").write_text(unit.replace("/usr/local/bin/toolyard", str(BINARY)))
    done = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    assert done.returncode == 0 and path.name not in done.stderr, done.stderr
