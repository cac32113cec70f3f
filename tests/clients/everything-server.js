// Runs the reference server on the listening socket whose descriptor is the first argument.
// The second argument is `sse` for the old HTTP+SSE binding. Left alone, it would listen on every interface.
import { Server } from "node:net";

const { listen } = Server.prototype;
Server.prototype.listen = function (_port, listening) {
  return listen.call(this, { fd: Number(process.argv[2]) }, listening);
};

const transport = process.argv[3] ?? "streamableHttp";
await import(`@modelcontextprotocol/server-everything/dist/transports/${transport}.js`);
