// Connects either of npm's official MCP clients, and gives the two one way to handle messages.

export const MODERN = "2026-07-28";
const IDENTITY = { name: "test", version: "1" };

async function version1({ url, command, args, env, isOldSse }, capabilities, http) {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
  const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const { SSEClientTransport } = await import("@modelcontextprotocol/sdk/client/sse.js");
  const types = await import("@modelcontextprotocol/sdk/types.js");
  const HttpTransport = isOldSse ? SSEClientTransport : StreamableHTTPClientTransport;
  const transport = url ? new HttpTransport(new URL(url), http) : new StdioClientTransport({ command, args, env });
  const schemas = {
    "elicitation/create": types.ElicitRequestSchema,
    "sampling/createMessage": types.CreateMessageRequestSchema,
    "roots/list": types.ListRootsRequestSchema,
  };
  return [new Client(IDENTITY, { capabilities }), transport, schemas];
}

async function version2({ url, command, args, revision }, capabilities, http) {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
  const transport = url
    ? new StreamableHTTPClientTransport(new URL(url), http)
    : new StdioClientTransport({ command, args });
  const versions =
    revision === MODERN ? { versionNegotiation: { mode: "auto" } } : { supportedProtocolVersions: [revision] };
  return [new Client(IDENTITY, { capabilities, ...versions }), transport];
}

// `handlers` answers the server's requests, by method. `heard(method)` resolves at the next such notification.
export async function connect(target, capabilities = {}, handlers = {}) {
  const stream = Promise.withResolvers();
  const http = { fetch: (url, init) => fetch(url, init).finally(() => init.method === "GET" && stream.resolve()) };
  const make = target.library === "sdk" ? version1 : version2;
  const [client, transport, schemas = {}] = await make(target, capabilities, http);
  const notifications = [];
  const waiting = new Map();
  client.fallbackNotificationHandler = async (notification) => {
    notifications.push(notification);
    waiting.get(notification.method)?.(notification.params);
  };
  for (const [method, handle] of Object.entries(handlers)) client.setRequestHandler(schemas[method] ?? method, handle);
  await client.connect(transport);
  // Before 2026-07-28, an HTTP client opens its stream of changes in the background.
  if (target.url && !target.isOldSse && target.revision !== MODERN) await stream.promise;
  const heard = (topic) => new Promise((resolve) => waiting.set(`notifications/${topic}`, resolve));
  return { client, notifications, heard };
}
