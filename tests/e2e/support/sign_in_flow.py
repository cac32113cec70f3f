"""An OAuth client that signs in to a host that is its own issuer."""

import base64
import hashlib
from urllib.parse import parse_qsl, urlencode, urlsplit

from support.harness import eventually
from support.postgres_server import unique

SITE = "https://tools.example.com"
REDIRECT = "https://app.example.com/callback"
VERIFIER = "v" * 50
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode().rstrip("=")
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def config(site=SITE, more=""):
    return f'[http]\npublic_url = "{site}"\n[http.oauth]\nissuer = "self"\n{more}'


def encode(fields):
    return urlencode({name: value for name, value in fields.items() if value is not None})


def sent_back(response):
    assert response.status == 303, response
    return dict(parse_qsl(urlsplit(response.headers["Location"]).query))


def refusal(response):
    assert response.status == 400, response
    return response.json()["error"]


class Flow:
    """A host, a person's key, and a registered client that takes each step by hand."""

    def __init__(self, home):
        self.home = home.drop("echo").drop("probe").configure(config())
        self.key = home.key("laptop", "--user", "ann", "--servers", "probe", "--deny", "probe-env", "--routes", "probe")
        self.start()
        self.client = self.register().json()["client_id"]

    def start(self):
        self.server = self.home.http("--only", "echo,probe")

    def move_to_loopback(self, more=""):
        """Makes the listener's own address the public one, so that a real client can follow it."""
        self.home.configure(config(self.server.origin, more))
        eventually(lambda: self.server.origin in self.server.post("tools/list").headers["WWW-Authenticate"])

    def register(self, **changes):
        return self.server.fetch(
            "POST", "/oauth/register", {"client_name": "App", "redirect_uris": [REDIRECT]} | changes
        )

    def path(self, **changes):
        query = {"response_type": "code", "client_id": self.client, "redirect_uri": REDIRECT, "state": "a b&c"}
        query |= {"code_challenge": CHALLENGE, "code_challenge_method": "S256"}
        return f"/oauth/authorize?{encode(query | changes)}"

    def consent(self, key=None, headers=None, **changes):
        form = encode({"key": key or self.key, "decision": "allow"})
        return self.server.fetch("POST", self.path(**changes), form, FORM | (headers or {}))

    def code(self):
        return sent_back(self.consent())["code"]

    def token(self, **fields):
        return self.server.fetch("POST", "/oauth/token", encode({"client_id": self.client} | fields), FORM)

    def redeem(self, code, **changes):
        fields = {"grant_type": "authorization_code", "code_verifier": VERIFIER, "redirect_uri": REDIRECT}
        return self.token(code=code, **fields | changes)

    def refresh(self, tokens, **changes):
        return self.token(grant_type="refresh_token", refresh_token=tokens["refresh_token"], **changes)

    def sign_in(self):
        return self.redeem(self.code()).json()

    def end(self, tokens):
        """Ends a sign-in as a thief would, with a refresh token from two turns ago."""
        self.refresh(self.refresh(tokens).json())
        assert refusal(self.refresh(tokens)) == "invalid_grant"

    def admits(self, tokens):
        return self.server.status_for(tokens["access_token"]) == 200


class RoamingFlow(Flow):
    """Each step of the sign-in goes to the next host."""

    def __init__(self, site):
        self.hosts, self.turn = site.members, 0
        self.key = site.operator.key(name := unique("laptop"))
        self.name, self.client = name, self.register().json()["client_id"]

    @property
    def server(self):
        self.turn += 1
        return self.hosts[self.turn % len(self.hosts)]

    def admitted_by(self, tokens):
        return sum(self.admits(tokens) for _ in self.hosts)
