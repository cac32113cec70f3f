// The one event loop, for timers and WASI's pollables. The engine's own loop knows only its own pollables, so this one
// borrows an engine timer for each turn, which also lets all promise callbacks run between two tasks.

import { now, subscribeInstant } from "wasi:clocks/monotonic-clock@0.2.12";
import { poll } from "wasi:io/poll@0.2.12";

/**
 * Something to run later: when `pollable` is ready, at the time `due`, or else at once.
 * @typedef {{ run(): void, keepsAlive: boolean, pollable?: any, due?: bigint }} Task
 */

/** How many rounds of immediate tasks may put off `hooks.beforeWaiting`. */
const MAX_BUSY_ROUNDS = 64;
/** How long, in nanoseconds, the engine's own tasks may be kept waiting. */
const ENGINE_PATIENCE = 500_000n;

const { setTimeout, clearTimeout } = globalThis;

/** @type {Set<Task>} */
const scheduled = new Set();
/** @type {Set<Task>} */
const runnable = new Set();
/** @type {(() => void)[]} */
const ticks = [];
/** @type {ReturnType<typeof setTimeout> | undefined} */
let nextTurn;
let isTickQueued = false;
let busyRounds = 0;
let engineJobs = 0;

/** A server sets these. */
export const hooks = {
  /** Runs when all the work that could be done without waiting is done, and says whether it has set off more. */
  beforeWaiting: () => false,
  /** @type {(() => void) | undefined} Runs in place of waiting when no task keeps the program alive. */
  onIdle: undefined,
  /** @type {(error: unknown) => void} */
  onError: (error) => console.error(`uncaught ${error}\n${/** @type {any} */ (error)?.stack ?? ""}`),
};

/** Makes sure that there is another turn. */
export function wake() {
  nextTurn ??= setTimeout(takeTurn);
}

/** @param {Task} task */
export function schedule(task) {
  scheduled.add(task);
  wake();
}

/** @param {Task} task */
export function cancel(task) {
  scheduled.delete(task);
  runnable.delete(task);
}

/**
 * Runs `callback` before any other task, as `process.nextTick` does.
 * @param {() => void} callback
 */
export function queueTick(callback) {
  ticks.push(callback);
  if (isTickQueued) return;
  isTickQueued = true;
  queueMicrotask(runTicks);
}

function runTicks() {
  for (let index = 0; index < ticks.length; index++) attempt(ticks[index]);
  ticks.length = 0;
  isTickQueued = false;
}

/** @param {() => void} work */
export function attempt(work) {
  try {
    work();
  } catch (error) {
    hooks.onError(error);
  }
}

function takeTurn() {
  nextTurn = undefined;
  if (runnable.size === 0) awaitTasks();
  const task = runnable.values().next().value;
  if (task) {
    runnable.delete(task);
    attempt(task.run);
    if (ticks.length > 0) runTicks();
  }
  if (scheduled.size > 0 || runnable.size > 0 || hooks.onIdle) wake();
}

/** Blocks until some tasks can run, and makes them runnable. */
function awaitTasks() {
  const waits = /** @type {Task[]} */ ([]);
  const timers = /** @type {Task[]} */ ([]);
  const immediates = /** @type {Task[]} */ ([]);
  let isAlive = engineJobs > 0;
  scheduled.forEach((task) => {
    isAlive ||= task.keepsAlive;
    if (task.pollable) waits.push(task);
    else if (task.due === undefined) immediates.push(task);
    else timers.push(task);
  });
  if (immediates.length === 0 || ++busyRounds > MAX_BUSY_ROUNDS) {
    busyRounds = 0;
    if (hooks.beforeWaiting()) return;
  }
  if (!isAlive && hooks.onIdle) return hooks.onIdle();

  timers.sort((a, b) => Number((a.due ?? 0n) - (b.due ?? 0n)));
  let deadline = immediates.length > 0 ? 0n : timers[0]?.due;
  if (engineJobs > 0 && waits.every((task) => task === standingWait)) {
    const limit = now() + ENGINE_PATIENCE;
    if (deadline === undefined || deadline > limit) deadline = limit;
  }
  const found = waits.length > 0 || deadline ? pollUntil(waits, deadline) : [];
  const time = timers.length > 0 ? now() : 0n;
  const expired = timers.filter(({ due = 0n }) => due <= time);
  expired.concat(found, immediates).forEach((task) => {
    scheduled.delete(task);
    runnable.add(task);
  });
}

/**
 * @param {Task[]} waits
 * @param {bigint | undefined} deadline
 */
function pollUntil(waits, deadline) {
  // An idle server waits for stdin alone, and this way is cheaper.
  if (waits.length === 1 && deadline === undefined) {
    waits[0].pollable.block();
    return waits;
  }
  const pollables = waits.map((task) => task.pollable);
  const alarm = deadline === undefined ? undefined : subscribeInstant(deadline);
  if (alarm) pollables.push(alarm);
  const found = [];
  for (const index of poll(pollables)) {
    if (index < waits.length) found.push(waits[index]);
  }
  alarm?.[Symbol.dispose]();
  return found;
}

/** @type {Task | undefined} */
let standingWait;

/** @param {Task} task A wait, such as that for stdin, whose end no work in progress depends on. */
export function markAsStanding(task) {
  standingWait = task;
}

/**
 * The engine reads a body made of a Blob or a form in tasks of its own, which a blocked loop would starve.
 * @template T
 * @param {Promise<T>} reading
 */
export async function withEngineTurns(reading) {
  engineJobs++;
  try {
    return await reading;
  } finally {
    engineJobs = Math.max(engineJobs - 1, 0);
  }
}

/** Forgets every task. */
export function cancelAll() {
  scheduled.clear();
  runnable.clear();
  engineJobs = 0;
  if (nextTurn !== undefined) clearTimeout(nextTurn);
  nextTurn = undefined;
}
