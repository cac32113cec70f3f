// Mends the engine's globals. This runs before the plugin's own modules, so that they never see the originals.

import "jco-std/abort-globals.js";
import "jco-std/errors.js";

import "./locale.js";
import "./proxies.js";
import "./web.js";

import { now } from "wasi:clocks/monotonic-clock@0.2.12";

import { isCalledByProject, OWN_LINES } from "../stacks.js";
import { MAKE_REGEXP, makeRegExp } from "../unicode.js";
import { fetch } from "./fetch.js";
import { cancelAll, withEngineTurns } from "./loop.js";
import { isBuilding, look, needInstance } from "./phase.js";
import { clearTimeout, setImmediate, setInterval, setTimeout } from "./timers.js";
import { abandonWaits } from "./waiting.js";

const { crypto } = globalThis;
const engineRandom = Math.random;

let buildSeed = 1;
/** @type {bigint | undefined} */
let origin;

// A number that is drawn during the build is the same in every instance. The project may draw none, but packages may,
// since many make a harmless id as they load. Leaving the engine's generator untouched until a call means that each
// instance seeds its own.
Math.random = () => {
  if (!isBuilding) return engineRandom();
  const ownLines = Reflect.get(globalThis, OWN_LINES);
  if (ownLines && isCalledByProject(new Error().stack ?? "", ownLines)) needInstance("Math.random()");
  look();
  buildSeed = (buildSeed * 48271) % 2147483647;
  return buildSeed / 2147483647;
};

// The engine's own aborts during the build.
globalThis.performance.now = () => {
  look();
  if (isBuilding) return 0;
  const start = (origin ??= now());
  return Number(now() - start) / 1e6;
};

// The engine's own would wait in the engine's loop, which gets no turn while ours is blocked.
AbortSignal.timeout = (delay) => {
  const controller = new AbortController();
  const expire = () => controller.abort(new DOMException("The operation was aborted due to timeout", "TimeoutError"));
  setTimeout(expire, delay).unref();
  return controller.signal;
};

// So would these.
Blob.prototype.stream = function () {
  return new ReadableStream({
    start: async (controller) => {
      if (this.size > 0) controller.enqueue(new Uint8Array(await this.arrayBuffer()));
      controller.close();
    },
  });
};
for (const prototype of /** @type {any[]} */ ([Request.prototype, Response.prototype])) {
  for (const name of ["arrayBuffer", "formData"]) {
    const read = prototype[name];
    prototype[name] = function () {
      return withEngineTurns(read.call(this));
    };
  }
}

/**
 * @template {Function} F
 * @param {string} name
 * @param {F} original
 * @returns {F}
 */
function onlyInCalls(name, original) {
  return /** @type {any} */ (
    (/** @type {unknown[]} */ ...args) => {
      needInstance(name);
      return original(...args);
    }
  );
}

crypto.getRandomValues = onlyInCalls("crypto.getRandomValues()", crypto.getRandomValues.bind(crypto));
crypto.randomUUID = onlyInCalls("crypto.randomUUID()", crypto.randomUUID.bind(crypto));
Object.assign(globalThis, {
  [MAKE_REGEXP]: makeRegExp,
  global: globalThis,
  fetch: onlyInCalls("fetch()", fetch),
  setTimeout,
  setInterval,
  setImmediate,
  clearTimeout,
  clearInterval: clearTimeout,
  clearImmediate: clearTimeout,
});

/** A timer or a request that outlived its call would go on during a later one, with that call's authority. */
export function cancelLeftovers() {
  abandonWaits();
  cancelAll();
}
