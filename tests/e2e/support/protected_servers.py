"""A real issuer, and an MCP server that asks it about every token."""

import base64
import json
import re
import subprocess
from collections import namedtuple
from urllib.parse import urlencode

from support.harness import NODE, ROOT, error, payload
from support.mcp_fixtures import tool
from support.signing_in import Browser, take_hints
from support.upstream_servers import LEGACY, Mock, saying

CLIENT_SECRET = "s3cret/of+the:client"
SECRET = {"SECRET": CLIENT_SECRET}
METADATA = "/.well-known/oauth-protected-resource/mcp"

Visit = namedtuple("Visit", "method token account session")


class RealIssuer:
    """`oidc-provider`. It registers clients, and knows `desk`, for people, and `robot`, which has no person."""

    def __init__(self):
        command = [NODE, ROOT / "tests/clients/server_issuer.mjs"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().strip()
        assert self.url, "the issuer did not start"
        self.reset()

    def set(self, **settings):
        """`life` is a new token's in seconds, `pause` a token request's in milliseconds, and `away` gives 503."""
        return json.loads(Browser().fetch(f"{self.url}/control?{urlencode(settings)}").text)

    def reset(self):
        self._earlier = len(self.set(life=3600, pause=0, away=0))

    def requests(self, route):
        return [seen for seen in self.set()[self._earlier :] if seen["route"] == route]

    def grants(self, kind):
        return [seen for seen in self.requests("token") if seen["params"]["grant_type"] == kind]

    def tokens(self, kinds=("access_token", "refresh_token")):
        answers = [seen["answer"] for seen in self.requests("token")]
        return [answer[kind] for answer in answers for kind in kinds if kind in answer]

    def about(self, token):
        credential = {"Authorization": f"Basic {base64.b64encode(b'server:server').decode()}"}
        return json.loads(Browser().fetch(f"{self.url}/token/introspection", {"token": token}, credential).text)

    def close(self):
        self.process.kill()
        self.process.communicate()


class Protected(Mock):
    """Its tools say whom they work for, and `edit` needs the scope `write`. `visits` has each request."""

    def __init__(self, issuer, revision=LEGACY):
        super().__init__(revision)
        self.issuer, self.visits, self.expired = issuer, [], set()
        self.lists_to_anyone = False
        self.pages = [[tool("whoami"), tool("edit", annotations={})]]
        self.documents = {METADATA: {"resource": self.url, "authorization_servers": [issuer.url]}}
        self.on_get = self.give_document
        self.on_call = lambda exchange: exchange.result(saying(json.dumps(exchange.account)))

    def give_document(self, exchange):
        if document := self.documents.get(exchange.path):
            return exchange.json(document)
        exchange.answer(b"", 405 if exchange.path == "/mcp" else 404)

    def refuse(self, exchange, status, code, scope):
        challenge = f'Bearer error="{code}", scope="{scope}", resource_metadata="{self.origin}{METADATA}"'
        exchange.answer(b"", status, **{"WWW-Authenticate": challenge})

    def serve(self, exchange):
        token = exchange.headers.get("Authorization", "").removeprefix("Bearer ")
        about = self.issuer.about(token) if token and token not in self.expired else {}
        exchange.account = about.get("sub", about.get("client_id")) if about.get("aud") == self.url else None
        session = exchange.headers["Mcp-Session-Id"]
        self.visits.append(Visit(exchange.message.get("method"), token, exchange.account, session))
        if self.lists_to_anyone and exchange.message.get("method") != "tools/call":
            return super().serve(exchange)
        if not exchange.account:
            return self.refuse(exchange, 401, "invalid_token", "read")
        if exchange.params.get("name") == "edit" and "write" not in about.get("scope", "").split():
            return self.refuse(exchange, 403, "insufficient_scope", "write")
        super().serve(exchange)

    def become_own_issuer(self, **changes):
        """In its documents, at least."""
        self.documents[METADATA]["authorization_servers"] = [self.origin]
        endpoints = {f"{name}_endpoint": f"{self.origin}/{name}" for name in ["authorization", "token"]}
        self.documents["/.well-known/oauth-authorization-server"] = {"issuer": self.origin} | endpoints | changes

    def expire_tokens(self):
        self.expired.update(self.issuer.tokens(["access_token"]))


def install(home, server, name="up"):
    """Installs the server, and grants its issuer as the command advises."""
    assert take_hints(home, home.run("install", server.url, "--name", name).stdout)
    return home


def whoami(caller, **options):
    """The account that the server sees behind a call by a home, a host or a client."""
    return payload(caller.call("up-whoami", **options))


def link_in(result):
    """The link in a result that asks its caller to sign in."""
    failure = error(result)
    assert failure["code"] == "SIGN_IN_REQUIRED", failure
    return re.search(r"open (\S+) in a browser", failure["message"])[1]


def sign_in_as(host, key, account):
    """Follows the link that the key's first call gives."""
    page = Browser(account).sign_in(link_in(host.call("up-whoami", token=key)), {"key": key})
    assert page.status == 200, page.text
