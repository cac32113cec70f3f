"""A real OCI registry on loopback, with `oras` and `cosign` to fill it and versions of plugins to fill it with."""

import base64
import contextlib
import hashlib
import http.client
import itertools
import json
import os
import socket
import subprocess
from collections import namedtuple

from support.harness import PATIENCE, eventually, program, run_program
from support.outside_servers import Origin

WASM_CONFIG = "application/vnd.wasm.config.v0+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
USER, PASSWORD = "ann", "hunter2-registry"
FORMATS = {"bundle": "--new-bundle-format=true", "sig": "--new-bundle-format=false"}
# Without these, cosign fetches a signing config and writes to a public transparency log.
OFFLINE = ["--use-signing-config=false", "--tlog-upload=false"]

Key = namedtuple("Key", "private public")
_repositories = itertools.count()


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def rebuilt(code):
    """The same component under another digest: it gains an empty custom section."""
    return code + b"\x00\x08\x07rebuilt"


def pin(home, name):
    return home.settings()["plugins"][name]["digest"]


def add_config(home, toml):
    path = home.path / "toolyard.toml"
    return home.configure((path.read_text() if path.exists() else "") + f"\n{toml}\n")


def copies(home, name):
    return sorted(path for path in (home.path / "data/installed" / name).rglob("*") if path.is_file())


def served(home, name):
    """The tools of a plugin in a host that starts now."""
    return set(home.stdio("--only", name).tools())


def refusal(home, *args, **options):
    """The complaint of a command that must fail, and must leave the config as it was."""
    before = home.settings()
    done = home.run(*args, check=False, timeout=PATIENCE, **options)
    assert done.returncode in (1, 2) and "panicked" not in done.stderr, done.stdout + done.stderr
    assert home.settings() == before
    return done.stderr


class Registry:
    """Debian's `docker-registry`. With `authority` it speaks HTTPS, and with `login` it needs a password."""

    def __init__(self, folder, authority=None, login=False):
        self.folder, self.store, self.process = folder, folder / "store", None
        folder.mkdir(exist_ok=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.host = f"127.0.0.1:{self.port}"
        config = {
            "version": "0.1",
            "log": {"level": "error"},
            "storage": {"filesystem": {"rootdirectory": str(self.store)}},
            "http": {"addr": self.host},
        }
        if authority:
            authority.server_context()
            both = str(authority.path.with_name("server.pem"))
            config["http"]["tls"] = {"certificate": both, "key": both}
        if login:
            run(program("htpasswd"), "-Bbc", folder / "htpasswd", USER, PASSWORD)
            config["auth"] = {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}}
        (folder / "config.yml").write_text(json.dumps(config))
        self.start()

    def start(self):
        command = [program("docker-registry"), "serve", self.folder / "config.yml"]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

        def listening():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        eventually(listening)

    def close(self):
        self.process.kill()
        self.process.wait()

    @contextlib.contextmanager
    def away(self):
        self.close()
        try:
            yield
        finally:
            self.start()

    def fetch(self, method, path, body=None, headers=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request(method, path, body, headers or {"Accept": f"{MANIFEST}, {INDEX}"})
            response = connection.getresponse()
            return response.status, response.headers, response.read()

    def repository(self, name="echo"):
        return Repository(self, f"acme{next(_repositories)}/{name}")

    @contextlib.contextmanager
    def altered(self, digest, change):
        """Changes a blob or manifest in the registry's storage, which serves it without checking."""
        path = self.store / "docker/registry/v2/blobs/sha256" / digest[7:9] / digest[7:] / "data"
        original = path.read_bytes()
        assert change(original) != original
        path.write_bytes(change(original))
        try:
            yield
        finally:
            path.write_bytes(original)


class Repository:
    def __init__(self, registry, path):
        self.registry, self.path = registry, path
        self.name = f"{registry.host}/{path}"
        self.source = f"oci://{self.name}:1"

    def blob(self, data, media_type):
        _, headers, _ = self.registry.fetch("POST", f"/v2/{self.path}/blobs/uploads/")
        upload = headers["Location"].removeprefix(f"http://{self.registry.host}")
        assert self.registry.fetch("PUT", f"{upload}&digest={digest_of(data)}", data)[0] == 201
        return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}

    def put(self, tag, manifest):
        body = json.dumps(manifest).encode()
        headers = {"Content-Type": manifest["mediaType"]}
        status, _, answer = self.registry.fetch("PUT", f"/v2/{self.path}/manifests/{tag}", body, headers)
        assert status == 201, answer
        return digest_of(body)

    def get(self, reference, kind="manifests"):
        status, _, body = self.registry.fetch("GET", f"/v2/{self.path}/{kind}/{reference}")
        assert status == 200, body
        return json.loads(body)

    def publish(self, *layers, tag="1", config_type=WASM_CONFIG, layer_type="application/wasm"):
        """Points a tag at an artifact, which need not be a sound one, and returns its digest."""
        config = self.blob(wasm_config(*layers), config_type)
        layers = [self.blob(layer, layer_type) for layer in layers]
        return self.put(tag, {"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers})


def wasm_config(*layers):
    fixed = {"created": "2026-01-01T00:00:00Z", "architecture": "wasm", "os": "wasip2"}
    return json.dumps(fixed | {"layerDigests": [digest_of(layer) for layer in layers]}).encode()


class Front(Origin):
    """Relays reads to a registry. `faults` has handlers for the paths to answer otherwise."""

    def __init__(self, registry):
        super().__init__()
        self.registry, self.faults, self.routes = registry, {}, self
        self.host, self.guard = f"127.0.0.1:{self.port}", self.relay

    def get(self, path, _default):
        return self.faults.get(path, self.guard)

    def relay(self, handler):
        status, headers, body = self.registry.fetch("GET", handler.path)
        kept = {name: headers[name] for name in ["Content-Type", "Docker-Content-Digest"] if name in headers}
        handler.answer(body, status, **kept)

    def require_token(self, issue):
        """Admits only the token `granted`, and names `issue` as the token service."""

        def guard(handler):
            if handler.headers["Authorization"] == "Bearer granted":
                return self.relay(handler)
            handler.answer(b"{}", 401, **{"WWW-Authenticate": f'Bearer realm="{self.url}/token",service="tests"'})

        self.guard, self.faults["/token"] = guard, issue

    def cut(self):
        """Hangs up on every request from now on."""
        self.faults, self.guard = {}, lambda handler: setattr(handler, "close_connection", True)

    def source(self, repository):
        return f"oci://{self.host}/{repository.path}:1"


def run(*command, **options):
    return run_program(*command, timeout=PATIENCE, **options).stdout


def oras(*args, **options):
    return run(program("oras"), *args, "--plain-http", **options)


def docker_auth(password=PASSWORD):
    return {"auth": base64.b64encode(f"{USER}:{password}".encode()).decode()}


class Cosign:
    """Signs with local keys. Whatever it sends beyond loopback goes to a proxy that refuses, and fails the test."""

    def __init__(self, folder):
        self.fence = Origin()
        proxies = dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], self.fence.url) | {"NO_PROXY": "", "no_proxy": ""}
        self.env = proxies | {"HOME": str(folder), "COSIGN_PASSWORD": ""}
        self.key, self.other_key = (Key(folder / f"{name}.key", folder / f"{name}.pub") for name in ["acme", "other"])
        for name in ["acme", "other"]:
            self.run("generate-key-pair", "--output-key-prefix", folder / name)

    def run(self, *args):
        run(program("cosign"), *args, env=os.environ | self.env, stdin=subprocess.DEVNULL)
        assert self.fence.seen == []

    def sign(self, repository, digest, form="bundle", key=None, command=("sign",)):
        private = (key or self.key).private
        self.run(*command, "--yes", "--key", private, *OFFLINE, FORMATS[form], f"{repository.name}@{digest}")
        return digest

    def close(self):
        self.fence.close()


def signature_tag(digest, form):
    return digest.replace(":", "-") + (".sig" if form == "sig" else "")
