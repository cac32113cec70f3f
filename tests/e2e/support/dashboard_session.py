"""Signs in to a home's dashboard, with plain HTTP."""

import http.client
import json
import select
import subprocess
from urllib.parse import urlsplit

from support.harness import PATIENCE, Response


class DashboardCommand:
    """`toolyard dashboard`, which either exits or goes on serving once it has printed its link."""

    def __init__(self, home, *flags):
        self.process = subprocess.Popen(home.command("dashboard", *flags), stdout=subprocess.PIPE, text=True)
        home.servers.append(self)
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], "no link was printed"
        self.link = self.process.stdout.readline().strip()
        assert urlsplit(self.link).hostname == "127.0.0.1", self.link

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


def fetch(url, method="GET", body=None, headers=None):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.hostname, parts.port, timeout=PATIENCE)
    try:
        connection.request(method, parts._replace(scheme="", netloc="").geturl(), body, headers or {})
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())
    finally:
        connection.close()


class Session:
    def __init__(self, home):
        link = DashboardCommand(home).link
        self.origin = f"http://{urlsplit(link).netloc}"
        self.welcome = fetch(link)
        self.cookie = self.welcome.headers["Set-Cookie"].split(";")[0]
        self.csrf = self.get("session").json()["csrf"]

    def get(self, path, headers=None):
        return fetch(f"{self.origin}/dashboard/api/{path}", headers={"Cookie": self.cookie} | (headers or {}))

    def post(self, path, body=None, headers=None):
        """A header that is given as None is left out."""
        usual = {"Cookie": self.cookie, "X-CSRF-Token": self.csrf, "Content-Type": "application/json"}
        sent = {name: value for name, value in (usual | (headers or {})).items() if value is not None}
        content = body if isinstance(body, bytes) else json.dumps(body or {})
        return fetch(f"{self.origin}/dashboard/api/{path}", "POST", content, sent)


def saved(home, plugin):
    """What `toolyard.toml` has for that plugin."""
    return home.settings()["plugins"].get(plugin, {})


def only(home, *bundled, toml=""):
    """Configures `home` with the bundled plugins off, but for those named."""
    others = [name for name in ("collections", "commerce", "protect", "receipt-log") if name not in bundled]
    return home.configure(toml + "".join(f"\n[plugins.{name}]\nenabled = false\n" for name in others))
