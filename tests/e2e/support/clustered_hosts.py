"""Hosts with separate homes on one PostgreSQL, and a real nginx in front of them."""

import contextlib
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

from support.doc_blocks import blocks
from support.harness import Home, HttpServer, eventually, program
from support.postgres_server import query, unique

PAGE = "docs/guides/cluster.md"


def together(work, items):
    """Does `work` on all the items at once, and returns its results in their order."""
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(work, items))


class Cluster(contextlib.ExitStack):
    """A new cluster's database, and the homes that join it. `plugins` get a schema besides the bundled ones."""

    def __init__(self, postgres, folder, plugins=()):
        super().__init__()
        self.postgres, self.folder, self.name = postgres, folder, unique("yard")
        flags = ["--plugins", ",".join(plugins)] if plugins else []
        self.callback(self._drop)
        self.url = self.outsider().run("db", "init", postgres.url(), "--name", self.name, *flags).stdout.strip()

    def _drop(self):
        """Files that are deleted early need never reach the disk."""
        for database in (self.name, f"{self.name}_plugins"):
            self.postgres.query(f"DROP DATABASE IF EXISTS {database} WITH (FORCE)")

    def outsider(self):
        """A home that has not joined."""
        home = Home(self.folder / unique("home"))
        self.callback(home.close)
        return home

    def config(self, toml="", settings=""):
        return f'{toml}\n[cluster]\ndatabase = "{self.url}"\n{settings}\n'

    def home(self, toml="", guests=(), settings=""):
        """A member, with `settings` under `[cluster]`."""
        home = self.outsider().configure(self.config(toml, settings))
        for guest in guests:
            home.drop(guest)
        return home

    def hosts(self, count, *flags, **options):
        """Hosts that start at the same moment, each with a new `home`."""

        def start(home):
            host = home.http(*flags)
            host.home = home
            return host

        return together(start, [self.home(**options) for _ in range(count)])

    def balancer(self, hosts, **options):
        return self.enter_context(contextlib.closing(Balancer(self.folder / unique("nginx"), hosts, **options)))

    def query(self, statement, params=None):
        """Runs a statement in the cluster's own database."""
        return query(self.url, statement, params)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Balancer(HttpServer):
    """nginx as the docs set it up, without TLS. Unless it is `sticky`, it is left with plain round robin."""

    def __init__(self, folder, hosts, sticky=False, port=None):
        self.folder, self.port = folder, port or free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/mcp"
        [site] = blocks(PAGE, "nginx")
        for pattern, replacement in {
            r"(\s*server [\d.:]+;)+": "".join(f"server 127.0.0.1:{host.port};" for host in hosts),
            r"listen 443 ssl;": f"listen 127.0.0.1:{self.port};",
            r"ssl_\w+ .*;": "",
            **({} if sticky else {r"hash [^;]*;": ""}),
        }.items():
            site, count = re.subn(pattern, replacement, site)
            assert count, pattern
        scratch = "".join(f"{use}_temp_path .;" for use in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
        folder.mkdir(parents=True)
        (folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; error_log error.log; events {{}}
            http {{ {scratch} log_format hosts $upstream_addr; access_log access.log hosts; {site} }}
        """)
        self.process = subprocess.Popen([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"])

        def is_listening():
            assert self.process.poll() is None, self.log
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        eventually(is_listening)

    @property
    def log(self):
        return (self.folder / "error.log").read_text()

    def ports_used(self):
        """The port of the host that answered each finished request."""
        return [int(port) for port in re.findall(r"(?m):(\d+)$", (self.folder / "access.log").read_text())]

    def close(self):
        self.kill()
