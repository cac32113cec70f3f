// What is left of the modules that are mostly about sockets, processes, threads and terminals.

import { isIP, isIPv4, isIPv6 } from "jco-std/net/ip.js";
import { BlockList } from "jco-std/net/block-list.js";
import { SocketAddress } from "jco-std/net/socket-address.js";
import * as http2Constants from "unenv/node/internal/http2/constants";

import { completed } from "./lacking.js";

export const net = { BlockList, SocketAddress, isIP, isIPv4, isIPv6 };
export const tty = { isatty: () => false };
export const http2 = { constants: http2Constants };
export const cluster = { isMaster: true, isPrimary: true, isWorker: false };
export const worker_threads = { isMainThread: true, parentPort: null, threadId: 0, workerData: null };
export const inspector = { url() {} };
export const dnsPromises = /* @__PURE__ */ completed("dns/promises", {});
export const dns = { promises: dnsPromises, ADDRCONFIG: 32, ALL: 16, V4MAPPED: 8 };

export const webStreams = /* @__PURE__ */ Object.fromEntries(
  Object.getOwnPropertyNames(globalThis)
    .filter((name) => /Stream|QueuingStrategy/.test(name))
    .map((name) => [name, Reflect.get(globalThis, name)]),
);
