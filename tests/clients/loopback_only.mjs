// Preloaded into a program that would listen on every interface, to keep it on loopback.
import net from "node:net";

const { listen } = net.Server.prototype;

// `listen(0, host)` binds only after a look-up, but the program reads its port at once. So it gets a bound handle.
net.Server.prototype.listen = function (port, ...rest) {
  const isEverywhere = typeof port === "number" && typeof rest[0] !== "string";
  return listen.call(this, isEverywhere ? net._createServerHandle("127.0.0.1", port, 4) : port, ...rest);
};
