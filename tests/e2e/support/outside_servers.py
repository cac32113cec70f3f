"""Loopback servers for guests to reach: HTTP, HTTPS under a CA of its own, and a CONNECT proxy."""

import contextlib
import datetime
import ipaddress
import select
import socket
import ssl
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

Seen = namedtuple("Seen", "method path headers body port")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def read_body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline().strip() or b"0", 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def respond(self):
        origin = self.server.origin
        self.body = self.read_body()
        origin.seen.append(Seen(self.command, self.path, self.headers, self.body, self.client_address[1]))
        origin.routes.get(self.path.split("?")[0], origin.fallback)(self)

    do_GET = do_HEAD = do_OPTIONS = do_POST = do_PUT = do_PATCH = do_DELETE = do_TRACE = do_PURGE = respond

    def do_CONNECT(self):
        origin = self.server.origin
        origin.seen.append(Seen(self.command, self.path, self.headers, b"", self.client_address[1]))
        self.close_connection = True
        if (port := int(self.path.rpartition(":")[2])) not in origin.tunnels:
            return self.answer(b"", 403)
        with socket.create_connection(("127.0.0.1", port)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (near := select.select(list(other), [], [])[0][0]).recv(65536):
                other[near].sendall(data)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def answer(self, body, status=200, **headers):
        self.begin(status, {"Content-Length": len(body), **headers})
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, chunks):
        self.begin(200, {"Transfer-Encoding": "chunked"})
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def hang(self):
        self.server.origin.closed.wait()


class Listener(ThreadingHTTPServer):
    def __init__(self, origin, family, address, tls):
        self.origin, self.address_family = origin, family
        super().__init__(address, Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        """The host hangs up on purpose in many tests."""


class Origin:
    """Answers `hello`, or as `routes` says, and keeps each request in `seen`."""

    def __init__(self, tls=None):
        self.seen, self.routes, self.tunnels, self.closed = [], {}, set(), threading.Event()
        self.listeners = [Listener(self, socket.AF_INET, ("127.0.0.1", 0), tls)]
        self.port = self.listeners[0].server_address[1]
        # `localhost` may lead to either loopback address.
        with contextlib.suppress(OSError):
            self.listeners.append(Listener(self, socket.AF_INET6, ("::1", self.port), tls))
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.named_url = self.url.replace("127.0.0.1", "localhost")

    @staticmethod
    def fallback(handler):
        handler.answer(b"hello")

    def redirect(self, path, target):
        self.routes[path] = lambda handler: handler.answer(b"", 302, Location=target)

    def close(self):
        self.closed.set()
        for listener in self.listeners:
            listener.shutdown()
            listener.server_close()


class Authority:
    """A CA whose certificate is at `path`."""

    def __init__(self, path):
        self.path, self.key = path, ec.generate_private_key(ec.SECP256R1())
        path.write_bytes(self.sign("Test CA", self.key, x509.BasicConstraints(ca=True, path_length=None)))

    def sign(self, subject, key, extension):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={name}") for name in ["Test CA", subject])
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        signed = builder.add_extension(extension, critical=False).sign(self.key, hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.PEM)

    def server_context(self, by_name=True):
        key, path = ec.generate_private_key(ec.SECP256R1()), self.path.with_name("server.pem")
        names = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), *[x509.DNSName("localhost")] * by_name]
        private = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        path.write_bytes(private + self.sign("server", key, x509.SubjectAlternativeName(names)))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        return context
