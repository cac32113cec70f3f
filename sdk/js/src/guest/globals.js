// Mends the engine's globals. This runs before the plugin's own modules, so that they never see the originals.

import { now } from "wasi:clocks/monotonic-clock@0.2.12";

import { MAKE_REGEXP, makeRegExp } from "../unicode.js";
import { fetch } from "./fetch.js";
import { abandonWaits } from "./waiting.js";

const { setTimeout, setInterval, clearTimeout, crypto } = globalThis;
const engineRandom = Math.random;

let isBuilding = true;
let buildSeed = 1;
/** @type {bigint | undefined} */
let origin;
/** @type {Set<any>} */
const timers = new Set();

// The build has no source of randomness, yet many packages draw a number as they load. Leaving the engine's generator
// untouched until a call also means that each instance seeds its own.
Math.random = () => (isBuilding ? (buildSeed = (buildSeed * 48271) % 2147483647) / 2147483647 : engineRandom());

// The engine's own aborts during the build.
globalThis.performance.now = () => (isBuilding ? 0 : Number(now() - (origin ??= now())) / 1e6);

/**
 * @template {Function} F
 * @param {string} name
 * @param {F} original
 * @returns {F}
 */
function onlyInCalls(name, original) {
  return /** @type {any} */ (
    (/** @type {unknown[]} */ ...args) => {
      if (isBuilding) throw new Error(`a module's top level runs during the build, so move ${name} into a handler`);
      return original(...args);
    }
  );
}

/** @param {Function} start */
function tracked(start) {
  return (/** @type {unknown[]} */ ...args) => {
    const timer = start(...args);
    timers.add(timer);
    return timer;
  };
}

crypto.getRandomValues = onlyInCalls("crypto.getRandomValues()", crypto.getRandomValues.bind(crypto));
crypto.randomUUID = onlyInCalls("crypto.randomUUID()", crypto.randomUUID.bind(crypto));
Object.assign(globalThis, {
  [MAKE_REGEXP]: makeRegExp,
  fetch: onlyInCalls("fetch()", fetch),
  setTimeout: onlyInCalls("setTimeout()", tracked(setTimeout)),
  setInterval: onlyInCalls("setInterval()", tracked(setInterval)),
});

export function finishBuilding() {
  isBuilding = false;
}

/** A timer or a request that outlived its call would go on during a later one, with that call's authority. */
export function cancelLeftovers() {
  abandonWaits();
  if (timers.size === 0) return;
  for (const timer of timers) clearTimeout(timer);
  timers.clear();
}
