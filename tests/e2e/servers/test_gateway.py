"""A process's way to the network. Names lead to loopback servers by way of a proxy, so that nothing is looked up."""

import base64
import json
import socket
import ssl
import threading

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.confined import attempt, complaint, error_inside, inside, serve_process
from support.harness import NODE
from support.mcp_fixtures import logged
from support.outside_servers import Authority
from support.sandboxed import said

NAME, OTHER = "api.granted.test", "other.granted.test"
SECRET = "s3cret-value"
PLACEHOLDER = "toolyard-secret-token-placeholder"


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "ca.pem")


@pytest.fixture
def site(make_origin, authority):
    """An HTTPS server for both names, which only `site.proxy` leads to."""
    key = ec.generate_private_key(ec.SECP256R1())
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    names = x509.SubjectAlternativeName([x509.DNSName(NAME), x509.DNSName(OTHER)])
    (path := authority.path.with_name("site.pem")).write_bytes(private + authority.sign("site", key, names))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    site = make_origin(context)
    site.proxy = make_origin()
    site.proxy.tunnels.add(site.port)
    site.url = f"https://{NAME}:{site.port}"
    return site


@pytest.fixture
def serve(home, site, authority):
    def serve(has_a_secret=False, **settings):
        top = f'network = {{ ca = "{authority.path}", proxy = "{site.proxy.url}" }}'
        if has_a_secret:
            settings |= {"env": {"KEY": {"secret": "token"}}, "secrets": {"token": {"env": "TOKEN", "to": [site.url]}}}
        return serve_process(home, top=top, host_env={"TOKEN": SECRET}, **{"net": [site.url]} | settings)

    return serve


both_ways = pytest.mark.parametrize("has_a_secret", [False, True], ids=["tunnelled", "ended"])


def over_tls(port, sni=NAME, host=NAME, to=NAME):
    """Python that makes a request with these names, and leaves the status line and the certificate's issuer."""
    return f"""
import socket, ssl
context = ssl.create_default_context()
context.check_hostname = False
stream = context.wrap_socket(socket.create_connection(({to!r}, {port})), server_hostname={sni!r})
issuer = stream.getpeercert()['issuer'][0][0][1]
stream.sendall(b'GET / HTTP/1.1\\r\\nHost: {host}:{port}\\r\\n\\r\\n')
result = [stream.recv(12).decode(), issuer]"""


@both_ways
def test_nodes_fetch_reaches_a_granted_name_with_no_proxy_variable(serve, site, has_a_secret):
    node = NODE.resolve()
    server = serve(has_a_secret, dirs=[{"host": node.parent}])
    script = f"fetch('{site.url}', {{headers: {{authorization: 'x'}}}}).then(r => r.text()).then(console.log)"
    running = f"import subprocess; result = subprocess.check_output([{str(node)!r}, '-e', {script!r}], text=True)"
    assert inside(server, running) == "hello\n"
    assert site.seen[0].headers["Authorization"] == (f"Bearer {SECRET}" if has_a_secret else "x")
    assert inside(server, "result = [name for name in os.environ if 'proxy' in name.lower()]") == []


@both_ways
def test_tls_is_ended_only_for_an_origin_that_gets_a_secret(serve, site, has_a_secret):
    server = serve(has_a_secret, net=[site.url, f"https://{OTHER}:{site.port}"])
    assert inside(server, over_tls(site.port)) == ["HTTP/1.1 200", "Toolyard gateway" if has_a_secret else "Test CA"]
    assert inside(server, over_tls(site.port, OTHER, OTHER, OTHER)) == ["HTTP/1.1 200", "Test CA"]


def test_each_process_trusts_an_authority_of_its_own(serve):
    server = serve(has_a_secret=True, isolation="call")
    reading = "result = open(os.environ['SSL_CERT_FILE']).read()"
    first, second = inside(server, reading), inside(server, reading)
    assert first != second and "PRIVATE" not in first


@both_ways
@pytest.mark.parametrize("sni", [OTHER, None])
def test_a_handshake_must_name_the_granted_host(serve, site, has_a_secret, sni):
    server = serve(has_a_secret)
    assert "in the TLS handshake" in complaint(attempt(server, over_tls(site.port, sni=sni)))
    assert site.proxy.seen == []


def test_a_name_that_is_not_granted_is_refused_with_its_command(serve, site):
    server = serve()
    result = server.call("probe-fetch", {"url": f"https://{OTHER}:{site.port}/"})
    assert f"`toolyard grant probe net https://{OTHER}:{site.port}`" in complaint(result)
    assert site.proxy.seen == []


def test_a_readable_request_must_name_the_granted_host(serve, site, origin):
    server = serve(has_a_secret=True, net=[site.url, f"https://{OTHER}:{site.port}", origin.url])
    assert inside(server, over_tls(site.port, host=OTHER))[0] == "HTTP/1.1 403"
    own = f"127.0.0.1:{origin.port}"
    for head in [
        f"/ HTTP/1.1\r\nHost: {NAME}",
        f"http://{NAME}/ HTTP/1.1\r\nHost: {own}",
        f"/ HTTP/1.1\r\nHost: {own}\r\nHost: a",
    ]:
        sending = f"""
import socket
stream = socket.create_connection(('127.0.0.1', {origin.port}))
stream.sendall({f"GET {head}"!r}.encode() + b'\\r\\n\\r\\n')
result = stream.recv(12).decode()"""
        assert inside(server, sending) == "HTTP/1.1 403", head
    assert (site.seen, origin.seen) == ([], [])


def sending(url, headers=None, body=None):
    return f"""
from urllib.request import *
result = urlopen(Request({url!r}, {body and body.encode()!r}, {headers or {}!r})).read().decode()"""


def test_a_placeholder_anywhere_else_stops_the_request(serve, site, origin):
    server = serve(has_a_secret=True, net=[site.url, origin.url])
    assert inside(server, "result = os.environ['KEY']") == PLACEHOLDER
    login = base64.b64encode(f"ada:{PLACEHOLDER}".encode()).decode()
    for request in [
        sending(site.url, {"X-Api-Key": PLACEHOLDER}),
        sending(site.url, {"Authorization": f"Basic {login}"}),
        sending(f"{site.url}/?key={PLACEHOLDER}"),
        sending(site.url, body="x" * 300_000 + PLACEHOLDER),
        sending(origin.url, {"Authorization": f"Bearer {PLACEHOLDER}"}),
    ]:
        assert "toolyard secret set probe token --to" in complaint(attempt(server, request)), request[:200]
    logged(server, "in the header x-api-key")
    assert (site.seen, origin.seen) == ([], [])
    assert inside(server, sending(site.url, {"Authorization": f"Bearer {PLACEHOLDER}"}, "body")) == "hello"
    assert (site.seen[0].headers["Authorization"], site.seen[0].body) == (f"Bearer {SECRET}", b"body")


def test_a_secret_is_in_none_of_its_files_and_is_handed_over_only_when_the_operator_says(home):
    server = serve_process(home, env={"PASSWORD": {"secret": "db"}})
    assert inside(server, "result = os.environ['PASSWORD']") == "toolyard-secret-db-placeholder"
    home.run("secret", "set", "probe", "db", "--hand-over", input=SECRET)
    assert (
        inside(server, "print('it is', os.environ['PASSWORD'], file=sys.stderr); result = os.environ['PASSWORD']")
        == SECRET
    )
    logged(server, "it is ***")
    assert SECRET not in server.log + json.dumps(home.entries())


def test_a_secret_cannot_be_bound_to_every_host(home):
    done = home.run("secret", "set", "probe", "token", "--to", "*", input=SECRET, check=False)
    assert done.returncode == 1 and "`to` cannot be `*`" in done.stderr


def test_another_protocol_needs_a_tcp_grant(home):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        server = serve_process(home, net=[f"http://127.0.0.1:{port}"])
        talking = f"""
import socket
stream = socket.create_connection(('127.0.0.1', {port})); stream.sendall(b'\\0\\1')
result = stream.recv(9).decode(); assert result"""
        assert f"`toolyard grant probe net tcp://127.0.0.1:{port}`" in complaint(attempt(server, talking))
        home.run("grant", "probe", "net", f"tcp://127.0.0.1:{port}")
        threading.Thread(
            target=lambda: (peer := listener.accept()[0]).sendall(b"got %d" % len(peer.recv(2))), daemon=True
        ).start()
        assert inside(server, talking) == "got 2"


def test_no_datagram_leaves_even_for_a_granted_port(home):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        server = serve_process(home, net=["tcp://{}:{}".format(*listener.getsockname())])
        code = f"""
import socket
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.connect({listener.getsockname()})
datagrams.send(b'x')
datagrams.recv(1)"""
        assert error_inside(server, code) == "ConnectionRefusedError"
        with pytest.raises(BlockingIOError):
            listener.recv(1, socket.MSG_DONTWAIT)


def test_localhost_is_reached_by_either_of_its_addresses(home, origin):
    server = serve_process(home, net=[origin.named_url])
    for address in ["127.0.0.1", "::1"]:
        asking = f"""
import http.client
connection = http.client.HTTPConnection('{address}', {origin.port})
connection.request('GET', '/', headers={{'Host': 'localhost:{origin.port}'}})
result = connection.getresponse().status"""
        assert inside(server, asking) == 200, address


def test_a_large_answer_and_an_upgraded_connection_pass_whole(home, origin):
    def switch(handler):
        handler.begin(101, {"Connection": "upgrade", "Upgrade": "echo"})
        handler.wfile.write(handler.rfile.read(4).upper())

    origin.routes |= {"/large": lambda handler: handler.stream([b"x" * 65536] * 100), "/switch": switch}
    server = serve_process(home, net=[origin.url])
    assert len(said(server.call("probe-fetch", {"url": f"{origin.url}/large"}))) == 6_553_600
    switching = f"""
import socket
stream = socket.create_connection(('127.0.0.1', {origin.port}))
stream.sendall(b'GET /switch HTTP/1.1\\r\\nHost: 127.0.0.1:{origin.port}\\r\\n'
               b'Connection: Upgrade\\r\\nUpgrade: echo\\r\\n\\r\\n')
assert b' 101 ' in stream.recv(999)
stream.sendall(b'ping'); result = stream.recv(4).decode()"""
    assert inside(server, switching) == "PING"
