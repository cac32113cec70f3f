"""Talking to registries: `push`, `oras`, credentials, TLS, and downloads that go wrong."""

import contextlib
import json
import os
import socket
from urllib.parse import parse_qsl

import pytest

from support.harness import GUESTS, eventually, guest
from support.oci_registry import (
    MANIFEST,
    PASSWORD,
    USER,
    WASM_CONFIG,
    Registry,
    copies,
    digest_of,
    docker_auth,
    oras,
    pin,
    refusal,
    served,
    signature_tag,
    wasm_config,
)
from support.outside_servers import Authority

ECHO, FILE = guest("echo"), GUESTS / "echo.wasm"
CHANGED = guest("echo", ("Returns the text", "Reveals the keys"))


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    with contextlib.closing(Registry(tmp_path_factory.mktemp("private"), login=True)) as registry:
        yield registry


def test_oras_pulls_what_push_published(home, repository, tmp_path):
    printed = home.run("push", FILE, repository.source).stdout
    assert printed == f"oci://{repository.name}@{oras('resolve', f'{repository.name}:1').strip()}\n"
    oras("pull", f"{repository.name}:1", "--output", tmp_path / "pulled")
    assert [path.read_bytes() for path in (tmp_path / "pulled").iterdir()] == [ECHO]


def test_push_follows_the_cncf_layout(home, repository):
    home.run("push", FILE, repository.source)
    manifest = repository.get("1")
    assert manifest["config"]["mediaType"] == WASM_CONFIG
    assert [(layer["mediaType"], layer["digest"]) for layer in manifest["layers"]] == [
        ("application/wasm", digest_of(ECHO))
    ]
    config = repository.get(manifest["config"]["digest"], "blobs")
    assert (config["architecture"], config["os"], config["layerDigests"]) == ("wasm", "wasip2", [digest_of(ECHO)])
    assert any(name.startswith("toolyard:plugin/") for name in config["component"]["exports"])


def test_what_oras_pushed_installs(home, repository, tmp_path):
    (config := tmp_path / "config.json").write_bytes(wasm_config(ECHO))
    oras(
        "push", f"{repository.name}:1", "--config", f"{config}:{WASM_CONFIG}", "echo.wasm:application/wasm", cwd=GUESTS
    )
    home.run("install", repository.source)
    assert (pin(home, "echo"), served(home, "echo")) == (oras("resolve", f"{repository.name}:1").strip(), {"echo-echo"})


@pytest.mark.parametrize("is_installed", [False, True], ids=["dropped", "installed"])
def test_push_takes_a_plugins_name_and_prints_a_source(home, make_home, repository, is_installed):
    home.run("install", FILE) if is_installed else home.drop("echo")
    source = home.run("push", "echo", repository.source).stdout.strip()
    (other := make_home()).run("install", source)
    assert served(other, "echo") == {"echo-echo"}


def test_push_refuses_what_is_no_component(home, repository, tmp_path):
    (junk := tmp_path / "junk.wasm").write_bytes(b"not WebAssembly")
    for what, words in {junk: "not a WebAssembly file", "absent": "absent"}.items():
        assert words in refusal(home, "push", what, repository.source)
    assert "oci://" in refusal(home, "push", FILE, tmp_path / "elsewhere")
    assert repository.registry.fetch("GET", f"/v2/{repository.path}/manifests/1")[0] == 404


@pytest.mark.parametrize("change", [lambda _: CHANGED, lambda code: code[:1000]], ids=["swapped", "cut short"])
def test_a_component_tampered_with_in_the_registry_is_refused(home, registry, repository, change):
    repository.publish(ECHO)
    with registry.altered(digest_of(ECHO), change):
        assert "digest" in refusal(home, "install", repository.source)
    assert copies(home, "echo") == []


@pytest.mark.parametrize("by_digest", [False, True], ids=["by tag", "by digest"])
def test_a_manifest_tampered_with_in_the_registry_is_never_pinned_as_the_original(
    home, registry, repository, by_digest
):
    other = repository.publish(CHANGED, tag="other")
    digest = repository.publish(ECHO)
    source = f"oci://{repository.name}@{digest}" if by_digest else repository.source
    with registry.altered(digest, lambda _: json.dumps(repository.get(other)).encode()):
        if by_digest:
            assert "digest" in refusal(home, "install", source)
        else:
            assert home.run("install", source, check=False).returncode or pin(home, "echo") == other
        home.configure(f'[plugins.say]\nsource = "{source}"\ndigest = "{digest}"\n')
        assert served(home, "say") == set()


def hang_up(handler):
    handler.begin(200, {"Content-Length": len(ECHO)})
    handler.wfile.write(ECHO[:1000])
    handler.close_connection = True


def never_end(handler):
    handler.stream(iter(lambda: ECHO, None))


def fail(handler):
    handler.answer(b"", 500)


@pytest.mark.parametrize("fault", [hang_up, never_end, fail])
def test_a_broken_download_installs_nothing(home, repository, front, fault):
    repository.publish(ECHO)
    front.faults[f"/v2/{repository.path}/blobs/{digest_of(ECHO)}"] = fault
    assert ("digest" if fault is never_end else front.host) in refusal(home, "install", front.source(repository))
    assert copies(home, "echo") == []


def test_a_manifest_may_have_4_mib_and_no_more(home, repository, front):
    manifest = json.dumps(repository.get(repository.publish(ECHO))).encode()

    def padded_to(size):
        answer = manifest.ljust(size)
        path = f"/v2/{repository.path}/manifests/1"
        front.faults[path] = lambda handler: handler.answer(answer, **{"Content-Type": MANIFEST})
        return front.source(repository)

    assert "4 MiB" in refusal(home, "install", padded_to((4 << 20) + 1))
    home.run("install", padded_to(4 << 20))


@pytest.mark.parametrize(
    "store", ["auths", "credHelpers", "credsStore", "a stale entry", "an empty store", "the user's home"]
)
def test_dockers_stored_credentials_are_used(home, private, docker_config, tmp_path, monkeypatch, store):
    answer = json.dumps({"ServerURL": private.host, "Username": USER, "Secret": PASSWORD})
    helper = docker_config.with_name("docker-credential-tests")
    helper.write_text(f"#!/bin/sh\n[ \"$1 $(cat)\" = 'get {private.host}' ] && echo '{answer}'\n")
    helper.chmod(0o755)
    monkeypatch.setenv("PATH", str(helper.parent), prepend=os.pathsep)
    if store == "the user's home":
        monkeypatch.delenv("DOCKER_CONFIG")
        monkeypatch.setenv("HOME", str(tmp_path))
        (docker_config := tmp_path / ".docker/config.json").parent.mkdir()
    written = {"auths": {private.host: docker_auth()}}
    by_helper = {
        "credHelpers": {"credHelpers": {private.host: "tests"}},
        "credsStore": {"credsStore": "tests"},
        "a stale entry": {"credsStore": "tests", "auths": {private.host: docker_auth("out of date")}},
        "an empty store": {"credsStore": "absent"} | written,
    }
    docker_config.write_text(json.dumps(by_helper.get(store, written)))

    source = private.repository().source
    runs = [home.run("--log-level", "debug", *command, source) for command in [("push", FILE), ("install",)]]
    assert served(home, "echo") == {"echo-echo"}
    files = [path for path in home.path.rglob("*") if path.is_file() and "cache" not in path.parts]
    left = "".join([done.stdout + done.stderr for done in runs] + [path.read_text("latin-1") for path in files])
    assert PASSWORD not in left and docker_auth()["auth"] not in left


def test_what_oras_login_stored_is_used(home, private):
    oras("login", private.host, "--username", USER, "--password-stdin", input=PASSWORD)
    assert "@sha256:" in home.run("push", FILE, private.repository().source).stdout


@pytest.mark.parametrize("password", [None, "hunter2-wrong"], ids=["none", "wrong"])
def test_a_refused_login_says_how_to_log_in(home, private, docker_config, password):
    if password:
        docker_config.write_text(json.dumps({"auths": {private.host: docker_auth(password)}}))
    for command in [("push", FILE), ("install",)]:
        complaint = refusal(home, *command, private.repository().source)
        assert f"login {private.host}" in complaint and "hunter2" not in complaint


def test_credentials_buy_a_token_and_do_not_follow_a_redirect(home, repository, front, origin, docker_config):
    def issue(handler):
        known = handler.headers["Authorization"] == f"Basic {docker_auth()['auth']}"
        handler.answer(b'{"token": "granted"}' if known else b"{}", 200 if known else 401)

    repository.publish(ECHO)
    origin.routes["/stored"] = lambda handler: handler.answer(ECHO)
    front.require_token(issue)
    front.faults[f"/v2/{repository.path}/blobs/{digest_of(ECHO)}"] = lambda handler: handler.answer(
        b"", 307, Location=f"{origin.url}/stored"
    )
    docker_config.write_text(json.dumps({"auths": {front.host: docker_auth()}}))
    home.run("install", front.source(repository))
    assert [seen.headers["Authorization"] for seen in origin.seen] == [None]


def test_a_token_service_that_is_away_is_not_taken_for_a_refusal(home, repository, front):
    # Bound and not listening, so it refuses connections and nothing else can take the port.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        challenge = f'Bearer realm="http://127.0.0.1:{closed.getsockname()[1]}/token",service="tests"'
        front.guard = lambda handler: handler.answer(b"{}", 401, **{"WWW-Authenticate": challenge})
        complaint = refusal(home, "install", front.source(repository))
    assert "not available" in complaint and "refused access" not in complaint, complaint


def test_an_identity_token_is_exchanged_for_an_access_token(home, repository, front, docker_config):
    repository.publish(ECHO)
    front.require_token(lambda handler: handler.answer(b'{"access_token": "granted"}'))
    entry = {"auth": "MDAwMDo=", "identitytoken": "a refresh token"}
    docker_config.write_text(json.dumps({"auths": {front.host: entry}}))
    home.run("install", front.source(repository))
    asked = next(seen for seen in front.seen if seen.path == "/token")
    assert (asked.method, asked.headers["Authorization"]) == ("POST", None)
    assert dict(parse_qsl(asked.body.decode())) == {
        "grant_type": "refresh_token",
        "refresh_token": "a refresh token",
        "client_id": "toolyard",
        "service": "tests",
        "scope": f"repository:{repository.path}:pull",
    }


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("step", ["token", "manifest", "referrers", "referrers' tag", "signature's tag", "component"])
def test_a_busy_registry_is_called_that_and_a_running_host_tries_again(home, repository, front, cosign, step, status):
    digest = cosign.sign(repository, repository.publish(ECHO), "sig" if step == "signature's tag" else "bundle")
    front.require_token(lambda handler: handler.answer(b'{"token": "granted"}'))
    base = f"/v2/{repository.path}"
    path = {
        "token": "/token",
        "manifest": f"{base}/manifests/1",
        "referrers": f"{base}/referrers/{digest}",
        "referrers' tag": f"{base}/manifests/{signature_tag(digest, 'bundle')}",
        "signature's tag": f"{base}/manifests/{signature_tag(digest, 'sig')}",
        "component": f"{base}/blobs/{digest_of(ECHO)}",
    }[step]
    sound = dict(front.faults)
    busy = b'{"errors": [{"code": "TOOMANYREQUESTS", "message": "slow down"}]}'
    front.faults[path] = lambda handler: handler.answer(busy, status)

    complaint = refusal(home, "install", front.source(repository), "--key", cosign.key.public)
    assert str(status) in complaint and "try again later" in complaint and "sign" not in complaint
    trust = f"[sources.'{front.host}']\npublic_key = '{cosign.key.public}'\n"
    host = home.configure(f'{trust}[plugins.echo]\nsource = "{front.source(repository)}"\n').stdio("--only", "echo")
    eventually(lambda: "try again later" in host.log)
    front.faults = sound
    eventually(lambda: "echo-echo" in host.tools())


def proxied(variable, proxy):
    return {variable: proxy.url, variable.lower(): proxy.url, "NO_PROXY": "", "no_proxy": ""}


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "ALL_PROXY"])
def test_plain_http_never_goes_through_the_environments_proxy(home, private, origin, docker_config, variable):
    docker_config.write_text(json.dumps({"auths": {private.host: docker_auth()}}))
    source, env = private.repository().source, proxied(variable, origin)
    runs = [home.run(*command, source, env=env, check=False) for command in [("push", FILE), ("install",)]]
    assert origin.seen == []
    assert [done.returncode for done in runs] == [0, 0], runs


def test_https_uses_the_environments_proxy_unless_the_config_names_one(home, make_origin, tmp_path):
    authority, inherited, configured = Authority(tmp_path / "ca.pem"), make_origin(), make_origin()
    with contextlib.closing(Registry(tmp_path / "secure", authority)) as secure:
        inherited.tunnels = configured.tunnels = {secure.port}
        source, env = secure.repository().source, proxied("HTTPS_PROXY", inherited)
        config = f"[sources.'{secure.host}']\nplain_http = false\n[network]\nca = '{authority.path}'\n"
        home.configure(f"{config}proxy = '{configured.url}'\n").run("push", FILE, source, env=env)
        assert configured.seen and not inherited.seen
        home.configure(config).run("install", source, env=env | {"NO_PROXY": "127.0.0.1"})
        assert not inherited.seen
        home.run("update", "--check", env=env)
        assert inherited.seen


def test_https_needs_a_trusted_certificate_and_goes_through_the_proxy(home, origin, tmp_path):
    authority = Authority(tmp_path / "ca.pem")
    with contextlib.closing(Registry(tmp_path / "secure", authority)) as secure:
        source, https = secure.repository().source, f'[sources."{secure.host}"]\nplain_http = false\n'
        assert "certificate" in refusal(home.configure(https), "push", FILE, source).lower()
        home.configure(trusting := f"{https}[network]\nca = '{authority.path}'\n").run("push", FILE, source)
        origin.tunnels.add(secure.port)
        home.configure(f"{trusting}proxy = '{origin.url}'\n").run("install", source)
    assert {(seen.method, seen.path) for seen in origin.seen} == {("CONNECT", secure.host)}
    assert served(home, "echo") == {"echo-echo"}


def test_https_never_falls_back_to_plain_http(home, repository, front):
    repository.publish(ECHO)
    home.configure(f'[sources."{front.host}"]\nplain_http = false\n')
    assert front.host in refusal(home, "install", front.source(repository))
    assert front.seen == []
