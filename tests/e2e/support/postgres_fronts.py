"""What stands between a host and PostgreSQL: a real PgBouncer, and a relay with the habits of hosted services."""

import contextlib
import select
import socket
import socketserver
import struct
import subprocess
import threading
import time

from support.clustered_hosts import free_port
from support.harness import eventually, program
from support.postgres_server import ACCOUNT, ADMIN_PASSWORD


class Front:
    def through(self, url):
        return url.replace(f":{self.postgres.port}/", f":{self.port}/")


class PgBouncer(Front):
    """In session mode. It looks roles up in the server, so it knows new ones at once."""

    def __init__(self, postgres, settings=""):
        self.postgres, self.port = postgres, free_port()
        users, config = (postgres.folder / f"pgbouncer-{self.port}.{end}" for end in ("txt", "ini"))
        users.write_text(f'"postgres" "{ADMIN_PASSWORD}"\n')
        lines = [
            "[databases]",
            f"* = host=127.0.0.1 port={postgres.port} auth_user=postgres",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "pool_mode = session",
            "auth_type = scram-sha-256",
            f"auth_file = {users}",
            settings,
        ]
        config.write_text("\n".join(lines) + "\n")
        self.process = subprocess.Popen([program("pgbouncer"), "--quiet", config], **ACCOUNT)

        def is_listening():
            assert self.process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        eventually(is_listening)

    def close(self):
        self.process.kill()
        self.process.wait()


class HostedService(Front):
    """Wants `ROLE.tenant` as the user, as Supabase's pooler does, and refuses a hashed password in Neon's words.

    Each connection waits `wakes_in` seconds, as for a server that has scaled to nothing.
    """

    REFUSAL = b"DO $$ BEGIN RAISE 'Neon only supports being given plaintext passwords'; END $$\0"

    def __init__(self, postgres, wakes_in=0):
        self.postgres, self.wakes_in = postgres, wakes_in
        self.listener = socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda client, *_: self.relay(client))
        self.listener.daemon_threads, self.port = True, self.listener.server_address[1]
        threading.Thread(target=self.listener.serve_forever, args=[0.01], daemon=True).start()

    def through(self, url):
        user, rest = super().through(url).removeprefix("postgres://").split(":", 1)
        return f"postgres://{user}.tenant:{rest}?sslmode=disable"

    @staticmethod
    def read_body(client):
        (length,) = struct.unpack("!I", client.recv(4, socket.MSG_WAITALL))
        return client.recv(length - 4, socket.MSG_WAITALL) if length > 4 else b""

    def relay(self, client):
        time.sleep(self.wakes_in)
        with contextlib.suppress(OSError, struct.error), socket.socket() as server:

            def send(kind, body):
                server.sendall(kind + struct.pack("!I", len(body) + 4) + body)

            if b".tenant\0" not in (startup := self.read_body(client)):
                return
            server.connect(("127.0.0.1", self.postgres.port))
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            send(b"", startup.replace(b".tenant\0", b"\0"))
            while True:
                if select.select([client, server], [], [])[0][0] is server:
                    if not (answer := server.recv(65536)):
                        return
                    client.sendall(answer)
                else:
                    kind, body = client.recv(1), self.read_body(client)
                    send(kind, self.REFUSAL if kind == b"Q" and b"SCRAM-SHA-256$" in body else body)

    def close(self):
        self.listener.shutdown()
        self.listener.server_close()
