"""A throwaway PostgreSQL on loopback, which tests may stop, restart and pause."""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote, urlsplit

import psycopg

from support.harness import eventually, program

ADMIN_PASSWORD = "admin-password"
# PostgreSQL refuses to run as root.
ACCOUNT = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}

_numbers = itertools.count(1)


def unique(stem):
    """A name for a database or a role that no other test on the same server has."""
    return f"{stem}{next(_numbers)}"


def query(url, statement, params=None):
    """The rows of a statement (or of a script's first), run and committed on a connection of its own."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, params)
        return cursor.fetchall() if cursor.description else None


def password(url):
    return urlsplit(url).password


def programs_of(release):
    """The folder with that release's programs, under `TOOLYARD_POSTGRES_RELEASES` or where Debian keeps them."""
    for root in (os.environ.get("TOOLYARD_POSTGRES_RELEASES"), "/usr/lib/postgresql"):
        if root and (folder := Path(root, str(release), "bin")).is_dir():
            return folder
    return program(f"PostgreSQL {release}")


class Postgres:
    """Running once made. With an `outside_servers.Authority` it offers TLS, as 127.0.0.1 and by no name.

    It is the system's newest release, unless `programs` or `TOOLYARD_POSTGRES` names a folder with another.
    It does not sync to disk unless `settings` has `fsync="on"`, which matters only if the machine itself fails.
    """

    def __init__(self, authority=None, programs=None, **settings):
        newest_first = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        chosen = programs or os.environ.get("TOOLYARD_POSTGRES")
        self.programs = Path(chosen) if chosen else Path(program("initdb", newest_first)).resolve().parent
        # pytest's own folders are closed to other accounts.
        self.folder = Path(tempfile.mkdtemp(prefix="toolyard-postgres-"))
        self.data, self.process = self.folder / "data", None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": self.folder,
            "max_connections": 200,
            "shared_buffers": "32MB",
            "fsync": "off",
            **settings,
        }
        self._own(self.folder)
        secret = self._write("password", ADMIN_PASSWORD.encode())
        if authority:
            authority.server_context(by_name=False)
            identity = self._write("server.pem", authority.path.with_name("server.pem").read_bytes())
            self.settings |= {"ssl": "on", "ssl_cert_file": identity, "ssl_key_file": identity}
        flags = ["-U", "postgres", f"--pwfile={secret}", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N"]
        done = subprocess.run(
            [self.programs / "initdb", *flags, self.data], cwd=self.folder, capture_output=True, text=True, **ACCOUNT
        )
        assert done.returncode == 0, done.stderr
        self.start()
        self.release = int(self.query("SHOW server_version_num")[0][0]) // 10000

    @staticmethod
    def _own(path):
        if ACCOUNT:
            shutil.chown(path, "postgres", "postgres")

    def _write(self, name, content):
        path = self.folder / name
        path.write_bytes(content)
        path.chmod(0o600)
        self._own(path)
        return path

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def url(self, database="postgres", user="postgres", password=ADMIN_PASSWORD):
        """By default the superuser's, which is what `toolyard db init` takes."""
        return f"postgres://{user}:{quote(password, safe='')}@127.0.0.1:{self.port}/{database}"

    def query(self, statement, params=None, database="postgres"):
        """Runs a statement as the superuser."""
        return query(self.url(database), statement, params)

    def database(self, script=None):
        """The URL of a new database and of the new unprivileged role, of the same name, that owns it."""
        name = unique("app")
        self.query(f"CREATE ROLE {name} LOGIN PASSWORD 'password-of-{name}'")
        self.query(f"CREATE DATABASE {name} OWNER {name} {'STRATEGY file_copy' * (self.release > 14)}")
        url = self.url(name, name, f"password-of-{name}")
        if script:
            query(url, script)
        return url

    def start(self):
        flags = [f"--{name}={value}" for name, value in self.settings.items()]
        with (self.folder / "log").open("ab") as log:
            command = [self.programs / "postgres", "-D", self.data, *flags]
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **ACCOUNT)

        def answers():
            assert self.process.poll() is None, self.log
            with contextlib.suppress(psycopg.OperationalError):
                return self.query("SELECT 1")

        eventually(answers)

    def use_certificate(self, pem, **settings):
        """Restarts with TLS, and this key and certificate."""
        identity = self._write("server.pem", pem)
        self.settings |= {"ssl": "on", "ssl_cert_file": identity, "ssl_key_file": identity, **settings}
        self.restart()

    def stop(self, crash=False):
        """Ends every session. After a `crash` there is no checkpoint, and the next start replays the log."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self.process.wait()

    def restart(self, crash=False):
        self.stop(crash)
        self.start()

    @contextlib.contextmanager
    def stopped(self, crash=False):
        self.stop(crash)
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def paused(self):
        """Connections stay open and nothing answers, as behind a broken network."""
        self.process.send_signal(signal.SIGSTOP)
        # Each backend leads a process group of its own, so each needs its own signal.
        children = subprocess.run([program("pgrep"), "-P", str(self.process.pid)], capture_output=True).stdout.split()
        try:
            for child in children:
                os.kill(int(child), signal.SIGSTOP)
            yield
        finally:
            for child in children:
                os.kill(int(child), signal.SIGCONT)
            self.process.send_signal(signal.SIGCONT)

    def close(self):
        self.stop(crash=True)
        shutil.rmtree(self.folder)
