// Runs the reference server on the listening socket whose descriptor is the first argument.
// Left alone, it would listen on every interface.
import { Server } from "node:net";

const { listen } = Server.prototype;
Server.prototype.listen = function (_port, listening) {
  return listen.call(this, { fd: Number(process.argv[2]) }, listening);
};

await import("@modelcontextprotocol/server-everything/dist/transports/streamableHttp.js");
