// The part of a server's build that runs in the engine. driver/snapshot.js explains it.

import { UNSUPPORTED } from "./node/lacking.js";
import { isBuilding, look, watchLooks } from "./phase.js";
import { watchRejections } from "./rejections.js";

/** @typedef {[get: () => Function, set: (load: Function) => void]} Loader The variable that evaluates a module. */
/** @typedef {[kind: "enter" | "import" | "look" | "patch" | "fail" | "leave", module: number, imported?: number]} Event */

/** Marks what the build is to read, in the error by which the engine is stopped. */
const REPORT = "toolyard-report:";
/** There are no timers during the build, so promise callbacks get this many rounds to finish in. */
const SETTLING_ROUNDS = 2000;

const { stringify } = JSON;
const SHARED = [globalThis, Reflect, Object, Symbol, Promise, Array, JSON, Math, String.prototype, Array.prototype];

const engineNow = Date.now;
Date.now = () => {
  look();
  return engineNow();
};
const EngineDate = Date;
const WatchedDate = new Proxy(EngineDate, {
  apply() {
    look();
    return EngineDate();
  },
  construct(_, args, target) {
    if (isBuilding && args.length === 0) look();
    return Reflect.construct(EngineDate, args, target);
  },
});
EngineDate.prototype.constructor = WatchedDate;
Object.assign(globalThis, { Date: WatchedDate });

/** @param {unknown} outcome */
function report(outcome) {
  return new Error(`${REPORT}${stringify(outcome)}\n`);
}

async function settle() {
  for (let round = 0; round < SETTLING_ROUNDS; round++) await undefined;
}

/** The values that a polyfill would add or replace. */
function sharedValues() {
  const values = [];
  for (const holder of SHARED) {
    for (const key of Reflect.ownKeys(holder)) values.push(Reflect.getOwnPropertyDescriptor(holder, key)?.value);
  }
  return values;
}

/**
 * Loads the program as Node would, with no variables, arguments or files, and reports what each module did.
 * @param {Loader[]} loaders
 * @param {() => Promise<unknown>} load
 */
export async function rehearse(loaders, load) {
  /** @type {Event[]} */
  const events = [];
  /** @type {number[]} */
  const stack = [];
  const entered = new Set();
  let shared = sharedValues();
  /** -1 stands for a promise callback. */
  const current = () => stack.at(-1) ?? -1;
  const noteChanges = () => {
    const before = shared;
    shared = sharedValues();
    const isSame = shared.length === before.length && shared.every((value, index) => Object.is(value, before[index]));
    if (!isSame) events.push(["patch", current()]);
  };
  watchLooks(() => {
    const [kind, module] = events.at(-1) ?? [];
    if (kind !== "look" || module !== current()) events.push(["look", current()]);
  });
  loaders.forEach(([get, set], index) => {
    const evaluate = get();
    set(() => {
      events.push(["import", current(), index]);
      if (entered.has(index)) return evaluate();
      entered.add(index);
      events.push(["enter", index]);
      stack.push(index);
      try {
        return evaluate();
      } catch (error) {
        events.push(["fail", index]);
        throw error;
      } finally {
        noteChanges();
        stack.pop();
        events.push(["leave", index]);
      }
    });
  });
  /** @type {any} */
  let failure;
  load().catch((error) => (failure = error));
  await settle();
  const message = failure === undefined ? undefined : `${failure}`;
  throw report({ events, message, isUnsupported: failure?.code === UNSUPPORTED || failure instanceof ReferenceError });
}

/**
 * Evaluates modules into the snapshot. If one looks at the instance after all, it reports how many did not.
 * @param {Function[]} loaders
 */
export async function preload(loaders) {
  let hasLooked = false;
  watchLooks(() => (hasLooked = true));
  for (const [index, evaluate] of loaders.entries()) {
    try {
      evaluate();
    } catch {
      hasLooked = true;
    }
    if (hasLooked) throw report({ clean: index });
  }
  await settle();
  if (hasLooked) throw report({ clean: 0 });
  watchRejections();
}
