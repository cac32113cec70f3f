"""`sslmode` and `sslrootcert`, beside what libpq itself makes of the same URL."""

import contextlib
import itertools
from urllib.parse import quote

import psycopg
import pytest

from support.harness import error, program, run_program
from support.outside_servers import Authority
from support.postgres_server import Postgres, programs_of, query
from support.sandboxed import configure, serve
from support.sql_puppets import Puppet, cell

IS_ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]


@pytest.fixture(scope="module")
def authorities(tmp_path_factory):
    return {name: Authority(tmp_path_factory.mktemp(name) / "ca.pem") for name in ["ours", "other"]}


@pytest.fixture(scope="module")
def tls_url(authorities):
    with contextlib.closing(Postgres(authorities["ours"])) as server:
        yield server.database()


@pytest.mark.parametrize(
    ("host", "options", "network_ca", "expected"),
    [
        ("127.0.0.1", "", None, True),
        ("127.0.0.1", "sslmode=require&sslrootcert={other}", None, "certificate"),
        ("127.0.0.1", "sslmode=verify-full", None, "certificate"),
        ("127.0.0.1", "sslmode=verify-full", "ours", True),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert={other}", "ours", "certificate"),
        ("127.0.0.1", "sslrootcert={other}", None, "certificate"),
        ("127.0.0.1", "sslrootcert={ours}.absent", None, "`sslrootcert`"),
        ("localhost", "sslrootcert={ours}", None, "localhost"),
        ("localhost", "sslmode=verify-ca", "ours", "localhost"),
    ],
)
def test_the_defaults_and_the_hosts_own_authorities(home, tls_url, authorities, host, options, network_ca, expected):
    paths = {name: authority.path for name, authority in authorities.items()}
    url = f"{tls_url.replace('127.0.0.1', host)}?{options.format(**paths)}"
    top = f"[network]\nca = '{paths[network_ca]}'" if network_ca else ""
    result = Puppet(serve(home, "puppet", top, sql=url)).read(IS_ENCRYPTED)
    assert cell(result) is expected if isinstance(expected, bool) else expected in error(result)["message"]


@pytest.mark.parametrize("mode", ["require", "verify-full"])
def test_a_server_without_tls_is_refused_where_tls_is_required(home, postgres, mode):
    assert "TLS" in error(Puppet.on(home, f"{postgres.database()}?sslmode={mode}").read("SELECT 1"))["message"]


def test_tls_can_begin_without_negotiation(home, make_postgres, authorities):
    url = make_postgres(authorities["ours"], programs_of(18)).database()
    assert cell(Puppet.on(home, f"{url}?sslmode=require&sslnegotiation=direct").read(IS_ENCRYPTED)) is True


def make_certificate(folder, kind):
    """A server's key and certificate as people make them with `openssl`, and the file to trust."""

    def openssl(words):
        run_program(program("openssl"), *words.split(), cwd=folder)

    new = "req -new -nodes -newkey rsa:2048"
    if kind == "signed by itself":
        openssl(f"{new} -x509 -subj /CN=localhost -keyout server.key -out server.crt")
        root = folder / "server.crt"
    else:
        for name in ["root", "impostor"]:
            openssl(f"{new} -x509 -subj /CN=Root -keyout {name}.key -out {name}.crt")
        (folder / "names").write_text("subjectAltName = DNS:elsewhere.example, IP:127.0.0.1")
        signer = "impostor" if kind == "forged" else "root"
        more = {"expired": "-days -1", "with other names": "-extfile names"}.get(kind, "")
        openssl(f"{new} -subj /CN=localhost -keyout server.key -out server.csr")
        openssl(f"x509 -req -in server.csr -CA {signer}.crt -CAkey {signer}.key -out server.crt {more}")
        root = folder / "root.crt"
    return (folder / "server.key").read_bytes() + (folder / "server.crt").read_bytes(), root


def by_libpq(url):
    with contextlib.suppress(psycopg.OperationalError):
        return query(url, IS_ENCRYPTED)[0][0]


@pytest.mark.parametrize(
    ("kind", "version", "rule"),
    [
        ("version 1", "TLSv1.3", "host"),
        ("version 1", "TLSv1.2", "hostssl"),
        ("version 1", "TLSv1.3", "hostnossl"),
        ("signed by itself", "TLSv1.3", "host"),
        ("with other names", "TLSv1.3", "host"),
        ("expired", "TLSv1.3", "host"),
        ("forged", "TLSv1.3", "host"),
    ],
)
def test_each_mode_does_what_it_does_in_libpq(home, make_postgres, tmp_path, monkeypatch, kind, version, rule):
    monkeypatch.setenv("HOME", str(tmp_path))
    server, (identity, root) = make_postgres(), make_certificate(tmp_path, kind)
    url = server.database()
    rules = ["local all all scram-sha-256", f"{rule} all all 127.0.0.1/32 scram-sha-256"]
    (server.data / "pg_hba.conf").write_text("\n".join(rules))
    server.use_certificate(identity, ssl_max_protocol_version=version)

    hosts = ["127.0.0.1", "localhost", quote(str(server.folder), safe="")]
    urls = [
        f"{url.replace('127.0.0.1', host)}?sslmode={mode}{trust}"
        for host, mode, trust in itertools.product(hosts, MODES, [f"&sslrootcert={root}", ""])
    ]
    plugins = {f"p{index}": {"sql": url} for index, url in enumerate(urls)}
    for name in plugins:
        home.drop("puppet", name)
    host = configure(home, **plugins).stdio("--only", ",".join(plugins))
    results = [Puppet(host, plugin=name).read(IS_ENCRYPTED) for name in plugins]
    ours = {url: None if result.get("isError") else cell(result) for url, result in zip(urls, results, strict=True)}
    assert ours == {url: by_libpq(url) for url in urls}
    assert {False, None} <= set(ours.values())
