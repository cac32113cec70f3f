// Node's timers. They are also the global ones, and `node:timers`.

/** @import { Task } from "./loop.js" */

import { captureAll, withCaptured } from "jco-std/async-hooks/context.js";
import { now } from "wasi:clocks/monotonic-clock@0.2.12";

import { cancel, queueTick, schedule } from "./loop.js";
import { needInstance } from "./phase.js";

const MAX_DELAY = 2 ** 31 - 1;

/** @type {Map<number, Timeout>} The timers that have been turned into numbers. */
const numbered = new Map();
let lastNumber = 0;

/**
 * `callback`, bound to its arguments and to what each `AsyncLocalStorage` holds now.
 * @param {Function} callback
 * @param {unknown[]} args
 * @param {unknown} [self]
 * @returns {() => void}
 */
function bound(callback, args, self) {
  if (typeof callback !== "function") {
    const error = new TypeError('The "callback" argument must be of type function');
    throw Object.assign(error, { code: "ERR_INVALID_ARG_TYPE" });
  }
  const context = captureAll();
  const call = () => Reflect.apply(callback, self, args);
  return context.size === 0 ? call : () => withCaptured(context, call);
}

class Handle {
  /** @type {Task} */
  _task = { run() {}, keepsAlive: true };

  ref() {
    this._task.keepsAlive = true;
    return this;
  }

  unref() {
    this._task.keepsAlive = false;
    return this;
  }

  hasRef() {
    return this._task.keepsAlive;
  }

  close() {
    cancel(this._task);
    return this;
  }

  [Symbol.dispose]() {
    this.close();
  }
}

class Timeout extends Handle {
  #delay;
  #number = 0;
  #isClosed = false;

  /**
   * @param {Function} callback
   * @param {unknown} delay
   * @param {unknown[]} args
   * @param {boolean} repeats
   */
  constructor(callback, delay, args, repeats) {
    super();
    const call = bound(callback, args, this);
    const ms = Number(delay);
    this.#delay = BigInt(Math.trunc(ms >= 1 && ms <= MAX_DELAY ? ms : 1)) * 1_000_000n;
    this._task.run = () => {
      if (repeats) this.refresh();
      else numbered.delete(this.#number);
      call();
    };
    this.refresh();
  }

  refresh() {
    if (this.#isClosed) return this;
    cancel(this._task);
    this._task.due = now() + this.#delay;
    schedule(this._task);
    return this;
  }

  close() {
    this.#isClosed = true;
    numbered.delete(this.#number);
    return super.close();
  }

  [Symbol.toPrimitive]() {
    this.#number ||= ++lastNumber;
    if (!this.#isClosed) numbered.set(this.#number, this);
    return this.#number;
  }
}

/** @type {(callback: Function, delay?: unknown, ...args: unknown[]) => Timeout} */
export function setTimeout(callback, delay, ...args) {
  needInstance("setTimeout()");
  return new Timeout(callback, delay, args, false);
}

/** @type {typeof setTimeout} */
export function setInterval(callback, delay, ...args) {
  needInstance("setInterval()");
  return new Timeout(callback, delay, args, true);
}

/** @type {(callback: Function, ...args: unknown[]) => Handle} */
export function setImmediate(callback, ...args) {
  needInstance("setImmediate()");
  const immediate = new Handle();
  immediate._task.run = bound(callback, args, immediate);
  schedule(immediate._task);
  return immediate;
}

/** @param {unknown} timer */
export function clearTimeout(timer) {
  if (timer instanceof Handle) timer.close();
  else if (typeof timer === "number" || typeof timer === "string") numbered.get(Number(timer))?.close();
}

export { clearTimeout as clearImmediate, clearTimeout as clearInterval };

/** @type {(callback: Function, ...args: unknown[]) => void} */
export function nextTick(callback, ...args) {
  queueTick(bound(callback, args));
}

const PROMISIFIED = Symbol.for("nodejs.util.promisify.custom");
Object.defineProperty(setTimeout, PROMISIFIED, {
  value: (/** @type {number} */ delay, /** @type {unknown} */ value) =>
    new Promise((resolve) => setTimeout(resolve, delay, value)),
});
Object.defineProperty(setImmediate, PROMISIFIED, {
  value: (/** @type {unknown} */ value) => new Promise((resolve) => setImmediate(resolve, value)),
});
