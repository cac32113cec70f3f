"""A server on the official Python SDK that is its own issuer, on the listening socket of the first argument.

It lets everyone in as `olga`. Like the SDK by default, it gives a client only the scopes that it registered with.
The second argument is `mcp`, or `sse` for the old HTTP+SSE binding, and is also its path.
"""

import asyncio
import secrets
import socket
import sys
import time

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken


class Provider:
    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        asked = dict(params) | {"scopes": params.scopes or [], "code": (code := secrets.token_hex())}
        self.codes[code] = AuthorizationCode(**asked, client_id=client.client_id, expires_at=time.time() + 600)
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, _, code):
        return self.codes.pop(code, None)

    async def load_refresh_token(self, _, token):
        return self.refresh.pop(token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, grant):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        terms = {"client_id": client.client_id, "scopes": grant.scopes, "resource": grant.resource, "subject": "olga"}
        self.access[access] = AccessToken(token=access, **terms)
        self.refresh[refresh] = RefreshToken(token=refresh, **terms)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def exchange_refresh_token(self, client, grant, _):
        return await self.exchange_authorization_code(client, grant)

    async def revoke_token(self, _):
        self.access.clear()


listener = socket.socket(fileno=int(sys.argv[1]))
origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
provider = Provider()
settings = AuthSettings(
    issuer_url=origin,
    resource_server_url=origin,
    required_scopes=["notes"],
    validate_token_resource=True,
    client_registration_options=ClientRegistrationOptions(enabled=True),
    revocation_options=RevocationOptions(enabled=True),
)
server = MCPServer("notes", log_level="WARNING", auth=settings, auth_server_provider=provider)


@server.tool()
def whoami(expire: bool = False) -> str:
    """Names the caller, and can end every access token."""
    subject = get_access_token().subject
    if expire:
        provider.access.clear()
    return subject


app = server.sse_app() if sys.argv[2] == "sse" else server.streamable_http_app()
asyncio.run(uvicorn.Server(uvicorn.Config(app, log_level="warning")).serve([listener]))
