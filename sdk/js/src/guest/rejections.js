// Finds the promises that were rejected with no handler.
//
// The engine keeps them in a Set, which it shows to no script. It does iterate over that Set once, when the bundle has
// been evaluated, and an iterator that is never run to its end goes on to give whatever is added later.

const [EngineError, EnginePromise] = [Error, Promise];
const { then } = Promise.prototype;

/** @type {Iterator<Promise<unknown>> | undefined} */
let unhandled;

const ignore = () => {};

/** Takes the engine's iterator from it. Call this last in the build. */
export function watchRejections() {
  const iterators = Object.getPrototypeOf(new Set().values());
  // The engine does not iterate over an empty Set.
  const bait = EnginePromise.reject();
  /** @this {Iterator<Promise<unknown>>} */
  function intercept() {
    const hasScriptCaller = new EngineError().stack?.trim().includes("\n");
    if (hasScriptCaller) return this;
    delete iterators[Symbol.iterator];
    then.call(bait, undefined, ignore);
    unhandled = this;
    return [].values();
  }
  Object.defineProperty(iterators, Symbol.iterator, { value: intercept, configurable: true });
}

/**
 * Has `report` called, from a promise callback, for each that has been rejected since last time and has no handler.
 * @param {(reason: unknown, promise: Promise<unknown>) => void} report
 * @returns {boolean} Whether there are any.
 */
export function reportRejections(report) {
  if (!unhandled) return false;
  // Stopping at this one keeps the iterator from reaching its end.
  const last = EnginePromise.reject();
  let hasAny = false;
  for (;;) {
    const promise = unhandled.next().value;
    if (promise === last) break;
    then.call(promise, undefined, (reason) => report(reason, promise));
    hasAny = true;
  }
  then.call(last, undefined, ignore);
  return hasAny;
}
