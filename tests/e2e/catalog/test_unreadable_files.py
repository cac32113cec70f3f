"""While the host cannot read a change, nobody gains by it, the host says so, and it tries again by itself."""

import contextlib
import json
import os
import resource
import sys
import time

import pytest

from support.bounded_hosts import run_under
from support.harness import MODERN, HttpServer, Response, eventually, program, save
from support.mcp_fixtures import logged
from support.mcp_wire import Client, Exchange
from support.sandboxed import announced, code, configure, folder, http, read, said, write
from support.stored_keys import stored_keys

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it changes the limits of another process")

ONLY = ("--only", "puppet,other")
# `puppet` is named by its path, so that it does not depend on a listing of `plugins/`.
CONFIG = '[plugins.puppet]\nsource = "plugins/other.wasm"\n'
# Each of these takes `puppet-read` away.
CHANGES = {
    "toolyard.toml": CONFIG + 'tools = { deny = ["puppet-read"] }\n',
    "switches.json": json.dumps({"version": 1, "servers": {"puppet": {"disabled": True}}}),
}
# Long enough for any retry. A host that makes none fails its test before `PATIENCE` is out.
RETRIES = 15


class KeptConnection(HttpServer):
    """A host as one connection reaches it, since a host without descriptors accepts no new ones."""

    def __init__(self, server):
        vars(self).update(vars(server))
        self.connection = server.connect()

    def fetch(self, method, path, body=None, headers=None, token=None):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"} | (headers or {})
        self.connection.request(method, path, body and json.dumps(body), headers if token else {})
        response = self.connection.getresponse()
        return Response(response.status, response.headers, response.read())


def serve(home, *wrapper):
    """A host that file modes bind, even as root."""
    if os.geteuid() == 0:
        wrapper += (program("setpriv"), "--bounding-set=-dac_override,-dac_read_search")
    plain = home.command
    server = run_under(home, *wrapper).http()
    home.command = plain
    return server


@pytest.fixture
def token(home):
    return home.drop("puppet", "other").configure(CONFIG).key("laptop")


@pytest.fixture
def server(home, token):
    server = KeptConnection(serve(home))
    said(read(server, token=token))
    # The host saves the key's first use, which must not race with a test's own change.
    eventually(lambda: stored_keys(home)["laptop"]["lastUsed"])
    # A request waits until the host has read that change back.
    said(read(server, token=token))
    yield server
    server.connection.close()


def outcome(server, token, *steps, plugin="puppet"):
    """Of a read: `ok`, the failure's code, or `unknown` if there is no such tool."""
    answer = server.rpc("tools/call", {"name": f"{plugin}-read", "arguments": {"steps": steps}}, token=token)
    if "error" in answer:
        return "unknown"
    return code(answer["result"]) if answer["result"].get("isError") else "ok"


def keys_without(home, name):
    keys = json.loads((home.path / "keys.json").read_text())
    return json.dumps(keys | {"keys": [key for key in keys["keys"] if key["name"] != name]})


@contextlib.contextmanager
def no_descriptors(server):
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    yield
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, limits)


@contextlib.contextmanager
def saved_without_descriptors(server, file, text):
    with no_descriptors(server):
        save(file, text, mode=0o600)
        yield


@contextlib.contextmanager
def saved_without_permission(_server, file, text):
    save(file, text, mode=0)
    yield
    file.chmod(0o600)


each_trouble = pytest.mark.parametrize("trouble", [saved_without_descriptors, saved_without_permission])


@each_trouble
@pytest.mark.parametrize("file", CHANGES)
def test_calls_fail_until_a_change_to_the_settings_is_read_and_applied(home, server, token, trouble, file):
    with trouble(server, home.path / file, CHANGES[file]):
        eventually(lambda: outcome(server, token) == "CONFIG_UNAVAILABLE", RETRIES)
        assert outcome(server, token, plugin="other") == "CONFIG_UNAVAILABLE" and server.health() == 503
        logged(server, file)
    eventually(lambda: outcome(server, token, plugin="other") == "ok" and server.health() == 200, RETRIES)
    assert outcome(server, token) == "unknown"


def test_a_deny_rule_that_is_saved_without_descriptors_holds_from_the_next_call(home, server, token):
    with saved_without_descriptors(server, home.path / "toolyard.toml", CHANGES["toolyard.toml"]):
        during = outcome(server, token)
    assert "ok" not in [during, outcome(server, token)]
    eventually(lambda: outcome(server, token) == "unknown", RETRIES)


@each_trouble
def test_keys_get_503_until_a_change_to_them_is_read_and_applied(home, server, token, trouble):
    stolen = home.key("stolen")
    with trouble(server, home.path / "keys.json", keys_without(home, "stolen")):
        assert eventually(lambda: {server.status_for(token)} - {200}, RETRIES) == {503}
        assert server.status_for(stolen) == server.health() == 503
    eventually(lambda: server.status_for(token) == server.health() == 200, RETRIES)
    assert server.status_for(stolen) == 401


def test_a_host_without_descriptors_goes_on_serving_while_nothing_has_changed(server, token):
    with no_descriptors(server):
        said(read(server, token=token))


@pytest.mark.parametrize("file", ["toolyard.toml", "keys.json"])
def test_doctor_reports_the_running_hosts_trouble_for_as_long_as_it_lasts(home, server, file):
    def reported():
        done = home.run("doctor", "--json", *ONLY, check=False)
        found = [finding for finding in json.loads(done.stdout) if finding["check"] == "running_host"]
        assert not found or done.returncode == 1
        return found

    assert reported() == []
    with saved_without_descriptors(server, home.path / file, CHANGES.get(file) or keys_without(home, "laptop")):
        findings = eventually(reported, RETRIES)
        assert any(finding["severity"] == "error" and file in finding["message"] for finding in findings), findings
    eventually(lambda: not reported(), RETRIES)


def test_damaged_keys_admit_nobody_and_make_the_host_unhealthy_until_they_are_mended(home, server, token):
    whole = (keys := home.path / "keys.json").read_text()
    keys.write_text(whole[:50])
    eventually(lambda: server.status_for(token) == 401)
    assert server.health() == 503
    keys.write_text(whole)
    eventually(lambda: server.status_for(token) == server.health() == 200)


def test_damaged_switches_neither_switch_a_plugin_on_nor_keep_a_config_edit_from_applying(home, server, token):
    bundled = {name for name in server.tools(token=token) if not name.startswith(("puppet-", "other-"))}
    said(home.call("yard-disable_server", {"server": "other"}, "--admin", *ONLY))
    eventually(lambda: "other-read" not in server.tools(token=token))
    (home.path / "switches.json").write_text("{")
    home.configure(CHANGES["toolyard.toml"])
    assert server.tools(token=token).keys() == bundled | {"puppet-write"}


def test_plugins_dropped_before_or_during_a_lack_of_descriptors_are_served_afterwards(home, server, token):
    with no_descriptors(server):
        home.drop("echo").configure(CONFIG + "# Edited\n")
        # The trouble must outlast every notice of these changes, so that only a retry can find them.
        time.sleep(0.5)
    eventually(lambda: server.tools(token=token).keys() >= {"echo-echo", "puppet-read", "other-read"}, RETRIES)


@pytest.mark.parametrize("need", ["folder", "secret", "source"])
def test_a_plugin_whose_load_met_an_io_error_is_tried_again(home, token, tmp_path, origin, need):
    (inner := tmp_path / "closed/middle/inner").mkdir(parents=True)
    (inner / "token").write_text("hunter2-hunter2")
    (inner / "puppet.wasm").write_bytes((home.path / "plugins/other.wasm").read_bytes())
    settings = {
        "folder": {"dirs": [folder(inner)]},
        "secret": {"net": [origin.url], "secrets": {"token": {"file": inner / "token", "to": [origin.url]}}},
        "source": {"source": inner / "puppet.wasm"},
    }
    step = {"folder": {"list": "/data"}, "secret": http("GET", origin.url), "source": {"text": 1}}[need]

    # No folder that the host watches changes when this one is opened again.
    (tmp_path / "closed").chmod(0)
    server = serve(configure(home.drop("puppet"), puppet=settings[need]))
    assert outcome(server, token, step) != "ok"
    (tmp_path / "closed").chmod(0o700)
    eventually(lambda: outcome(server, token, step) == "ok", RETRIES)


def test_one_plugin_cannot_use_up_the_descriptors(home, token, tmp_path):
    (files := tmp_path / "files").mkdir()
    (files / "file").write_text("text")
    grants = {"dirs": [folder(files, write=True)]}
    server = serve(configure(home.drop("puppet"), puppet=grants, other=grants), program("prlimit"), "--nofile=4096")
    client = Client(server, MODERN, token=token)

    with contextlib.ExitStack() as holding:
        # The default limits allow 32 calls at once, with 256 handles each.
        for _ in range(32):
            message = announced("puppet-write", {"hold": ["/data/file", 200]}, {"sleep": 600_000})
            exchange = Exchange(server, "POST", message, client.headers(message))
            messages = holding.enter_context(contextlib.closing(exchange.messages()))
            if "result" in (first := next(messages)):
                break
        assert code(first["result"]) == "BUSY"

        second = home.key("second")
        assert said(read(server, {"read": "/data/file"}, plugin="other", token=second)) == "text"
        configure(home.drop("echo"), puppet=grants, other=grants | {"tools": {"deny": ["other-read"]}})
        assert "other-read" not in server.tools(token=token)
        eventually(lambda: "echo-echo" in server.tools(token=token), RETRIES)
        assert server.health() == 200
    eventually(lambda: not write(server, {"hold": ["/data/file", 200]}, token=token).get("isError"), RETRIES)
