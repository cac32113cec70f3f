// A real OAuth provider on loopback. Each line of stdin is the key set to sign with from then on,
// and is answered with the issuer's URL. `/fetches` tells how often the public keys were asked for.
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import Provider from "oidc-provider";

const SCOPES = ["tools:echo", "tools:probe"];

// The provider's notices must not mix with the answers.
console.info = console.error;

function configuration(jwks) {
  return {
    jwks,
    scopes: ["openid", "offline_access", ...SCOPES],
    cookies: { keys: ["for tests only"] },
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    extraTokenClaims: (_, token) => ({ email: `${token.accountId}@example.com` }),
    features: {
      registration: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (_, audience) => ({ audience, scope: SCOPES.join(" "), accessTokenFormat: "jwt" }),
      },
    },
  };
}

let handle;
let fetches = 0;
const server = createServer((request, response) => {
  if (request.url === "/jwks") fetches += 1;
  return request.url === "/fetches" ? response.end(String(fetches)) : handle(request, response);
});
await once(server.listen(0, "127.0.0.1"), "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;

for await (const line of createInterface({ input: process.stdin })) {
  handle = new Provider(issuer, configuration(JSON.parse(line))).callback();
  console.log(issuer);
}
process.exit();
