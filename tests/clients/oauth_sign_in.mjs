// The official client, given only the host's URL: discovery, registration, PKCE, the token, a call.
// Usage: oauth_sign_in.mjs URL USER, where USER is a key if the host is its own issuer
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

const [url, user] = process.argv.slice(2);
// Never fetched: the browser below stops when it is sent here.
const REDIRECT = "http://127.0.0.1/callback";

/** Plays the user's browser through the sign-in and consent pages, and returns the callback's parameters. */
async function browse(location) {
  const cookies = new Map();
  let form;
  while (!location.href.startsWith(REDIRECT)) {
    const headers = { cookie: [...cookies.values()].join("; ") };
    const response = await fetch(location, { method: form ? "POST" : "GET", body: form, headers, redirect: "manual" });
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    const page = await response.text();
    const prompt = page.match(/name="prompt" value="(\w+)"/)?.[1];
    const wantsKey = response.ok && page.includes('name="key"');
    if (!prompt && !wantsKey && !response.headers.has("location")) {
      throw new Error(`${response.status} at ${location}: ${page}`);
    }
    form = prompt && new URLSearchParams({ prompt, login: user, password: "any" });
    if (wantsKey) form = new URLSearchParams({ key: user, decision: "allow" });
    location = new URL(response.headers.get("location") ?? location, location);
  }
  return location.searchParams;
}

const saved = {};
const authProvider = {
  redirectUrl: REDIRECT,
  clientMetadata: { client_name: "test", redirect_uris: [REDIRECT], token_endpoint_auth_method: "none" },
  clientInformation: () => saved.client,
  saveClientInformation: (client) => void (saved.client = client),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => void (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => void (saved.verifier = verifier),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: (discovery) => void (saved.discovery = discovery),
  redirectToAuthorization: (location) => void (saved.authorization = location),
};
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const newClient = () => new Client({ name: "test", version: "1" });

const refused = newTransport();
try {
  await newClient().connect(refused);
  throw new Error("the host let in a client with no token");
} catch (error) {
  if (!(error instanceof UnauthorizedError)) throw error;
}
await refused.finishAuth(await browse(saved.authorization));

const client = newClient();
await client.connect(newTransport());
const { tools } = await client.listTools();
const result = await client.callTool({ name: "probe-whoami", arguments: {} });
await client.close();
console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), result, token: saved.tokens.access_token }));
