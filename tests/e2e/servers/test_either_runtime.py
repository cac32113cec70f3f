"""One table of sandbox rules, for a component and a process alike, as root and as an ordinary user."""

import functools
import re
import shlex

import pytest

from support.confined import complaint
from support.harness import eventually, payload, receipt
from support.mcp_fixtures import logged
from support.outside_servers import Authority
from support.sandboxed import code, folder, said

SECRET = "s3cret-value"


@pytest.fixture(params=["component", "process"])
def runtime(request):
    return request.param


@pytest.fixture
def serve(place, runtime):
    return functools.partial(place.serve, runtime)


@pytest.fixture
def notes(place):
    notes = place.folder()
    (notes / "note.txt").write_text("inside")
    place.own(notes / "note.txt")
    return notes


@pytest.fixture
def outside(place):
    (file := place.folder() / "private.txt").write_text("outside")
    return place.own(file)


def read(server, path):
    return server.call("probe-read_file", {"path": str(path)})


def write(server, path):
    return server.call("probe-write_file", {"path": str(path), "text": "changed"})


def fetch(server, url):
    return server.call("probe-fetch", {"url": url})


def follow_the_hint(server, result):
    server.home.run(*shlex.split(re.search(r"`toolyard (grant [^`]+)`", complaint(result))[1]))


def test_the_receipt_names_the_runtime(serve, runtime):
    assert receipt(serve().call("probe-recall"))["runtime"] == runtime


def test_nothing_of_the_hosts_is_read_without_a_grant(serve, outside):
    server = serve()
    for path in [outside, server.home.path / "toolyard.toml", "/etc/shadow", f"/proc/{server.process.pid}/environ"]:
        assert read(server, path).get("isError"), path


def test_a_folder_is_read_only_unless_the_grant_says_otherwise(serve, notes):
    server = serve(dirs=[folder(notes)])
    assert said(read(server, "/data/note.txt")) == "inside"
    refused = write(server, "/data/note.txt")
    assert write(server, "/data/new.txt")["isError"]
    assert [file.read_text() for file in notes.iterdir()] == ["inside"]
    follow_the_hint(server, refused)
    said(write(server, "/data/note.txt"))
    assert (notes / "note.txt").read_text() == "changed"


def test_no_path_or_link_leads_out_of_a_folder(serve, notes, outside):
    (notes / "absolute").symlink_to(outside)
    (notes / "relative").symlink_to(f"../{outside.parent.name}/{outside.name}")
    server = serve(dirs=[{"host": notes, "write": True}])
    for path in ["absolute", "relative", f"../{outside.parent.name}/{outside.name}"]:
        assert read(server, notes / path).get("isError") and write(server, notes / path).get("isError"), path
    assert outside.read_text() == "outside"


def test_a_path_outside_the_grants_gets_the_command_that_allows_it(serve, outside):
    server = serve()
    follow_the_hint(server, read(server, outside))
    assert said(read(server, outside)) == "outside"


def test_a_folder_that_holds_the_home_is_not_granted(serve, place):
    logged(serve(dirs=[folder(place.path)]), "cannot be granted")


def test_a_revoked_folder_is_gone_at_the_next_call(serve, notes):
    server = serve(dirs=[folder(notes)])
    said(read(server, "/data/note.txt"))
    server.home.run("grant", "probe", "dir", notes, "--revoke")
    assert read(server, "/data/note.txt")["isError"]


def test_an_origin_is_reached_only_once_it_is_granted(serve, origin):
    server = serve()
    refused = fetch(server, origin.url)
    logged(server, f"`toolyard grant probe net {origin.url}`")
    assert origin.seen == []
    follow_the_hint(server, refused)
    assert said(fetch(server, origin.url)) == "hello"


def test_a_grant_covers_no_other_port_name_or_redirect(serve, make_origin):
    granted, other = make_origin(), make_origin()
    granted.redirect("/away", other.url)
    server = serve(net=[granted.url])
    for url in [other.url, granted.named_url, f"{granted.url}/away"]:
        assert "toolyard grant probe net" in complaint(fetch(server, url)), url
    assert (other.seen, [seen.path for seen in granted.seen]) == ([], ["/away"])


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_secret_goes_to_its_origin_alone_and_does_not_come_back(serve, place, make_origin, scheme):
    authority = Authority(place.folder() / "ca.pem")
    bound, other = (make_origin(authority.server_context() if scheme == "https" else None) for _ in range(2))
    bound.routes["/"] = lambda handler: handler.answer(handler.headers["Authorization"].encode())
    server = serve(
        top=f'network.ca = "{authority.path}"',
        host_env={"TOKEN": SECRET},
        net=[bound.url, other.url],
        secrets={"token": {"env": "TOKEN", "to": [bound.url]}},
    )
    assert said(fetch(server, bound.url)) == "Bearer " + "*" * len(SECRET)
    said(fetch(server, other.url))
    assert [origin.seen[0].headers["Authorization"] for origin in (bound, other)] == [f"Bearer {SECRET}", None]


def test_a_secret_can_go_in_one_query_parameter(serve, origin):
    server = serve(
        host_env={"TOKEN": "a&b c"},
        net=[origin.url],
        env={"KEY": {"secret": "token"}},
        secrets={"token": {"env": "TOKEN", "query": "key", "to": [origin.url]}},
    )
    origin.routes["/"] = lambda handler: handler.answer(handler.path.encode())
    placeholder = dict(line.split("=", 1) for line in payload(server.call("probe-env")))["KEY"]
    assert said(fetch(server, f"{origin.url}/?q=x%20y&key={placeholder}")) == "/?q=x%20y&key=*******"
    assert "toolyard secret set probe token" in complaint(fetch(server, f"{origin.url}/?other={placeholder}"))
    assert [seen.path for seen in origin.seen] == ["/?q=x%20y&key=a%26b+c"]


def test_it_gets_its_own_variables_and_none_of_the_hosts(serve, origin):
    server = serve(
        host_env={"TOKEN": SECRET, "OURS": "hosts-own"},
        env={"REGION": "north", "PORT": 80, "API_TOKEN": {"secret": "token"}},
        secrets={"token": {"env": "TOKEN", "to": [origin.url]}},
    )
    variables = payload(server.call("probe-env"))
    assert {"REGION=north", "PORT=80", "API_TOKEN=toolyard-secret-token-placeholder"} <= set(variables)
    assert [line for line in variables if SECRET in line or "hosts-own" in line] == []


@pytest.mark.parametrize(
    ("tool", "arguments", "limits", "codes"),
    [
        ("spin", {}, {"time": "1s"}, ["TIMEOUT"]),
        ("allocate", {"mib": 200}, {"memory": "64MiB"}, ["MEMORY_LIMIT"]),
        ("trap", {}, {}, ["TRAP", "UPSTREAM_UNAVAILABLE"]),
    ],
    ids=["time", "memory", "crash"],
)
def test_a_call_that_goes_wrong_costs_only_itself(serve, tool, arguments, limits, codes):
    server = serve(limits=limits)
    assert code(server.call(f"probe-{tool}", arguments)) in codes
    assert said(server.call("probe-allocate", {"mib": 8})) == "allocated 8 MiB"


def test_a_result_is_bounded(serve, notes):
    (notes / "large.txt").write_text("x" * 100_000)
    server = serve(dirs=[folder(notes)], limits={"result": "64KiB"})
    assert code(read(server, "/data/large.txt")) == "RESULT_LIMIT"
    assert said(read(server, "/data/note.txt")) == "inside"


def test_what_it_prints_goes_to_the_log_and_not_to_the_client(serve):
    server = serve()
    said(server.call("probe-print", {"text": '{"stray":"line"}'}))
    logged(server, "stray")
    assert server.unclaimed == []


def test_each_credential_has_its_own_memory(serve):
    (first := serve()).kill()
    ada, bob = (first.home.key(name, "--servers", "probe") for name in ["ada", "bob"])
    server = first.home.http("--only", "probe")
    eventually(lambda: server.tools(token=ada))
    said(server.call("probe-remember", {"text": "mine"}, token=ada))
    assert [said(server.call("probe-recall", token=key)) for key in (bob, ada)] == ["", "mine"]
