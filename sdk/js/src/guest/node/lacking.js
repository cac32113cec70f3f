// What Node has and a component lacks. The build reads this too, to tell whether a package can do without Node.

const words = (/** @type {string} */ text) => text.split(/\s+/);

const LOOKUPS = words(`Resolver getServers lookup lookupService resolve resolve4 resolve6 resolveAny resolveCaa
  resolveCname resolveMx resolveNaptr resolveNs resolvePtr resolveSoa resolveSrv resolveTxt reverse setServers`);
const FILE_WORK = words("chmod chown glob lchmod lchown statfs watch");

/** @type {Record<string, string[]>} Functions that a package cannot be expected to do without. */
export const LACKING = {
  child_process: words("ChildProcess exec execFile execFileSync execSync fork spawn spawnSync"),
  cluster: words("fork setupMaster setupPrimary"),
  crypto: words(`X509Certificate createCipheriv createDecipheriv createDiffieHellman createECDH createPrivateKey
    createPublicKey createSign createVerify diffieHellman generateKey generateKeyPair generateKeyPairSync
    generateKeySync privateDecrypt privateEncrypt publicDecrypt publicEncrypt sign verify`),
  dgram: words("Socket createSocket"),
  dns: LOOKUPS,
  "dns/promises": LOOKUPS,
  fs: [...FILE_WORK, ...words("chmodSync chownSync globSync openAsBlob statfsSync watchFile")],
  "fs/promises": FILE_WORK,
  http2: ["connect"],
  inspector: words("Session open"),
  "inspector/promises": words("Session open"),
  module: words("register registerHooks"),
  net: words("Socket connect createConnection"),
  os: words("freemem getPriority loadavg setPriority totalmem uptime"),
  repl: words("REPLServer start"),
  sqlite: words("DatabaseSync StatementSync backup"),
  test: words("describe it run suite test"),
  tls: words("TLSSocket connect"),
  trace_events: ["createTracing"],
  v8: words("Deserializer Serializer deserialize getHeapSnapshot getHeapStatistics serialize writeHeapSnapshot"),
  vm: words(`Script SourceTextModule compileFunction createContext runInContext runInNewContext runInThisContext`),
  wasi: ["WASI"],
  worker_threads: words("BroadcastChannel MessageChannel Worker receiveMessageOnPort"),
  zlib: words(`brotliCompress brotliCompressSync brotliDecompress brotliDecompressSync createBrotliCompress`),
};

/** @type {Record<string, string[]>} Functions that many packages mention, for a mode that a stdio server is not in. */
const SPARED = {
  dns: words("getDefaultResultOrder"),
  http: words("Server ServerResponse createServer"),
  http2: words("Http2ServerRequest Http2ServerResponse createSecureServer createServer"),
  https: words("Server createServer"),
  net: words("Server createServer"),
  tls: words("Server checkServerIdentity createSecureContext createServer"),
  tty: words("ReadStream WriteStream"),
  v8: words("setFlagsFromString"),
  // HTTP clients have this for an encoding that `node:http` does not let them ask for.
  zlib: words("createBrotliDecompress"),
};

export const UNSUPPORTED = "ERR_NOT_IN_COMPONENT";

/** @param {string} what */
export function unsupported(what) {
  return Object.assign(new Error(`${what} is not supported in a WebAssembly component`), { code: UNSUPPORTED });
}

/**
 * A function that throws. It can be extended, and used with `instanceof`.
 * @param {string} name
 */
export function failing(name) {
  return function () {
    throw unsupported(name);
  };
}

/**
 * Gives `module` a function that throws for each that it lacks.
 * @param {string} name
 * @param {Record<string, unknown>} module
 */
export function completed(name, module) {
  for (const member of [...(LACKING[name] ?? []), ...(SPARED[name] ?? [])]) {
    if (Object.getOwnPropertyDescriptor(module, member)?.writable === false) continue;
    module[member] = failing(`${member} of node:${name}`);
  }
  return module;
}
