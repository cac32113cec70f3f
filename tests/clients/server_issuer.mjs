// A real OAuth issuer on loopback, for a remote MCP server's tokens. It prints its URL, and ends with its stdin.
// Each refresh token is good once, and its second use ends the sign-in.
// `/control` takes changes to `settings` in its query, and answers with all that the issuer has been asked.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import Provider from "oidc-provider";

const SCOPES = ["read", "write"];
const SECRET = "s3cret/of+the:client";
const PERSON = { application_type: "native", grant_types: ["authorization_code", "refresh_token"] };
const MACHINE = { grant_types: ["client_credentials"], redirect_uris: [], response_types: [] };
const FORM = `<!doctype html><title>Issuer</title><form method="post"><label>Account <input name="account"></label>
<button>Allow</button></form>`;

// The provider's notices must not mix with the URL.
console.info = console.error;

const settings = { life: 3600, pause: 0, away: 0 };
const seen = [];
const server = createServer();
await once(server.listen(0, "127.0.0.1"), "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;

const provider = new Provider(issuer, {
  clients: [
    { client_id: "desk", client_secret: SECRET, redirect_uris: ["http://127.0.0.1/callback"], ...PERSON },
    { client_id: "robot", client_secret: SECRET, ...MACHINE },
    { client_id: "server", client_secret: "server", ...MACHINE },
  ],
  cookies: { keys: ["for tests only"] },
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  rotateRefreshToken: true,
  expiresWithSession: () => false,
  ttl: { AccessToken: () => settings.life, ClientCredentials: () => settings.life },
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: { getResourceServerInfo: (_, audience) => ({ audience, scope: SCOPES.join(" ") }) },
  },
});

provider.use(async (context, next) => {
  if (context.path === "/token") await sleep(settings.pause);
  await next();
  const { route, params, client } = context.oidc ?? {};
  if (["authorization", "token", "registration", "revocation"].includes(route)) {
    seen.push({ route, params, client: client?.clientId, status: context.status, answer: context.body });
  }
});

async function interact(request, response) {
  if (request.method === "GET") return response.setHeader("Content-Type", "text/html").end(FORM);
  const accountId = new URLSearchParams(await text(request)).get("account");
  if (!accountId) return provider.interactionFinished(request, response, { error: "access_denied" });
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope("offline_access");
  grant.addResourceScope(params.resource, params.scope ?? "");
  const consent = { grantId: await grant.save() };
  return provider.interactionFinished(request, response, { login: { accountId }, consent });
}

const handle = provider.callback();
server.on("request", (request, response) => {
  const { pathname, searchParams } = new URL(request.url, issuer);
  if (pathname === "/control") {
    for (const [name, value] of searchParams) settings[name] = Number(value);
    return response.end(JSON.stringify(seen));
  }
  if (settings.away && pathname !== "/token/introspection") return response.writeHead(503).end();
  return pathname.startsWith("/interaction/") ? interact(request, response) : handle(request, response);
});

console.log(issuer);
await text(process.stdin);
process.exit();
