// A native echo server on the official TypeScript SDK, which the JavaScript echo plugin is measured against.
//
//   node echo_server.js PORT

import { createServer } from "node:http";

import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import * as z from "zod";

// The SDK makes a server for each request, so whatever can be made once is made here.
const definition = { description: "Returns the text that it is given.", inputSchema: z.object({ text: z.string() }) };
const echo = ({ text }) => ({ content: [{ type: "text", text }] });

function makeServer() {
  const server = new McpServer({ name: "echo", version: "1.0.0" });
  server.registerTool("echo", definition, echo);
  return server;
}

const handle = toNodeHandler(createMcpHandler(makeServer, { responseMode: "json" }));
createServer((request, response) => {
  if (request.url === "/mcp") handle(request, response);
  else response.writeHead(404).end();
}).listen(Number(process.argv[2]), "127.0.0.1");
