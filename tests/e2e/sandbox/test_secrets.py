"""The host adds a secret to the requests that it is bound to, and shows it to nobody."""

import gzip
import json
import stat

import pytest

from support.harness import error, payload
from support.sandboxed import code, http, read, remedy, said, serve

VALUE = "s3cr3t-Zq81xLw"


def serve_bound(home, origin, value=VALUE, also=(), **binding):
    secret = {"env": "API_TOKEN", "to": [origin.url], **binding}
    return serve(home, "puppet", env={"API_TOKEN": value}, net=[origin.url, *also], secrets={"token": secret})


def sent(server, origin, path="/", header="authorization", **options):
    said(read(server, http("GET", origin.url + path, **options)))
    return origin.seen[-1].headers.get_all(header)


@pytest.mark.parametrize(
    ("binding", "header", "expected"),
    [
        ({}, "authorization", f"Bearer {VALUE}"),
        ({"format": "token {}"}, "authorization", f"token {VALUE}"),
        ({"header": "X-Api-Key"}, "x-api-key", VALUE),
    ],
)
def test_the_secret_replaces_the_header_that_the_guest_set(home, origin, binding, header, expected):
    assert sent(serve_bound(home, origin, **binding), origin, header=header, headers={header: "mine"}) == [expected]


@pytest.mark.parametrize("contents", ["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n", "  {} \n\n"])
def test_a_secret_file_is_read_as_editors_save_it(home, origin, tmp_path, contents):
    (tmp_path / "my clé.txt").write_bytes(contents.format(VALUE).encode())
    secrets = {"token": {"file": "~/my clé.txt", "to": [origin.url]}}
    server = serve(home, "puppet", env={"HOME": str(tmp_path)}, net=[origin.url], secrets=secrets)
    assert sent(server, origin) == [f"Bearer {VALUE}"]


def test_secret_set_stores_a_private_file_and_binds_it(home, origin):
    server = serve(home, "puppet", net=[origin.url])
    flags = ["--to", origin.url, "--header", "X-Key", "--format", "key={}", "--except", "/open/**"]
    home.run("secret", "set", "puppet", "token", *flags, input=f"\ufeff{VALUE}\r\n")
    assert sent(server, origin, header="x-key") == [f"key={VALUE}"]
    assert sent(server, origin, "/open/a", header="x-key") is None
    [stored] = (home.path / "secrets").iterdir()
    assert stat.S_IMODE(stored.stat().st_mode) == 0o600

    home.run("secret", "set", "puppet", "token", input="rotated")
    assert sent(server, origin, header="x-key") == ["key=rotated"]
    home.run("secret", "remove", "puppet", "token")
    assert sent(server, origin, header="x-key") is None
    assert not stored.exists()


def test_secret_set_stores_nothing_when_it_refuses(home, origin):
    to = ["--to", origin.url]
    for arguments, value, complaint in [
        (["token"], VALUE, "--to"),
        (["token", *to], "", "empty"),
        (["token", *to], f"{VALUE}\nmore", "one line"),
        (["token", *to, "--format", "Bearer"], VALUE, "{}"),
        (["token", *to, "--header", "no good"], VALUE, "header"),
        (["../token", *to], VALUE, "name"),
    ]:
        done = home.run("secret", "set", "puppet", *arguments, input=value, check=False)
        assert (done.returncode, complaint in done.stderr, VALUE in done.stderr) == (1, True, False), done.stderr
    assert list(home.path.glob("secrets/*")) == []


def test_other_origins_do_not_get_it_even_by_redirect(home, origin, make_origin):
    other = make_origin()
    origin.redirect("/away", other.url)
    server = serve_bound(home, origin, also=[other.url])
    assert sent(server, origin, "/away") == [f"Bearer {VALUE}"]
    said(read(server, http("GET", other.url)))
    assert [seen.headers["authorization"] for seen in other.seen] == [None, None]


def test_a_guest_may_do_without_it(home, origin):
    assert sent(serve_bound(home, origin), origin, headers={"toolyard-no-secrets": "1"}) is None
    assert "toolyard-no-secrets" not in origin.seen[0].headers


def test_binding_a_secret_grants_no_network(home, origin):
    server = serve(home, "puppet", env={"T": VALUE}, secrets={"token": {"env": "T", "to": [origin.url]}})
    assert code(read(server, http("GET", origin.url))) == "PERMISSION_DENIED"


def test_excepted_paths_do_not_get_it_however_they_are_spelt(home, origin):
    server = serve_bound(home, origin, **{"except": ["/open/**", "/debug"]})
    for path in ["/open/a", "/open/a/b", "/debug", "/debug?x=1", "/x/../debug", "/%64ebug", "//debug", "/debug/"]:
        assert sent(server, origin, path) is None, path
    for path in ["/", "/opened", "/open/../closed"]:
        assert sent(server, origin, path) == [f"Bearer {VALUE}"], path


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ({"env": "UNSET_TOKEN"}, "UNSET_TOKEN"),
        ({"env": "EMPTY_TOKEN"}, "EMPTY_TOKEN"),
        ({"file": "missing.txt"}, "`file`"),
        ({}, "toolyard secret set puppet token"),
    ],
)
def test_a_missing_secret_fails_before_anything_is_sent(home, origin, source, advice):
    secrets = {"token": {**source, "to": [origin.url], "except": ["/open"]}}
    server = serve(home, "puppet", env={"EMPTY_TOKEN": ""}, net=[origin.url], secrets=secrets)
    failure = error(read(server, http("GET", origin.url)))
    assert (failure["code"], advice in failure["message"], origin.seen) == ("UNAUTHORIZED", True, []), failure
    assert sent(server, origin, "/open") is None


def test_the_command_for_a_missing_secret_supplies_it(home, origin):
    server = serve(home, "puppet", net=[origin.url], secrets={"token": {"to": [origin.url]}})
    home.run(*remedy(read(server, http("GET", origin.url))), input=VALUE)
    assert sent(server, origin) == [f"Bearer {VALUE}"]


@pytest.mark.parametrize("value", [VALUE, "abcd EFGH ijkl MNOP"])
def test_a_secret_that_the_server_echoes_is_overwritten(home, origin, value):
    body = f"<{value}>".encode()
    origin.routes["/whole"] = lambda handler: handler.answer(body, Echo=handler.headers["authorization"])
    origin.routes["/bytes"] = lambda handler: handler.stream(bytes([byte]) for byte in body)
    origin.routes["/open"] = lambda handler: handler.answer(body)
    server = serve_bound(home, origin, value, **{"except": ["/open"]})
    for path in origin.routes:
        response = payload(read(server, http("GET", origin.url + path)))
        assert response["body"] == f"<{'*' * len(value)}>", path
        assert value[:4] not in json.dumps(response)


def test_an_echo_cannot_be_hidden_by_compression_or_ranges(home, origin):
    packed = {"Content-Encoding": "gzip"}
    origin.routes["/packed"] = lambda handler: handler.answer(gzip.compress(VALUE.encode()), **packed)
    step = http("GET", f"{origin.url}/packed", headers={"accept-encoding": "gzip", "range": "bytes=0-3"})
    assert code(read(serve_bound(home, origin), step)) == "PERMISSION_DENIED"
    assert (origin.seen[0].headers["accept-encoding"], origin.seen[0].headers["range"]) == ("identity", None)


def test_the_value_is_in_no_result_log_journal_or_inspection(home, origin):
    origin.routes["/fail"] = lambda handler: handler.answer(handler.headers["authorization"].encode(), 401)
    server = serve(home, "puppet", env={"TOOLYARD_LOG": "debug"}, net=[origin.url])
    shown = [home.run("secret", "set", "puppet", "token", "--to", origin.url, input=VALUE).stderr]
    shown += [json.dumps(read(server, http("GET", f"{origin.url}/fail"), last)) for last in ["config", "trap"]]
    assert origin.seen[0].headers["authorization"] == f"Bearer {VALUE}"
    server.stop()
    commands = [["inspect", "puppet"], ["inspect", "puppet", "--json"], ["logs"], ["receipts", "list", "--json"]]
    shown += [server.log, *(home.run(*command).stdout for command in commands)]
    assert [text for text in shown if VALUE in text] == []
    files = [path for path in [home.path / "toolyard.toml", *(home.path / "data").rglob("*")] if path.is_file()]
    assert [path for path in files if VALUE.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("line", ['token = "{}"', 'token = {{ value = "{}" }}', "token = {}"])
def test_a_value_pasted_into_the_config_is_refused_and_not_repeated(home, line):
    done = home.configure(f"[plugins.puppet.secrets]\n{line.format(VALUE)}\n").run("tools", check=False)
    assert done.returncode == 1
    assert VALUE not in done.stdout + done.stderr
