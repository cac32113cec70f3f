// Awaits WASI's pollables. The engine's event loop knows only its own, so a timer takes turns with it.

import { subscribeDuration } from "wasi:clocks/monotonic-clock@0.2.12";
import { poll } from "wasi:io/poll@0.2.12";

import { using } from "./streams.js";

/** How long, in nanoseconds, the plugin's timers may be kept waiting. */
const TURN = 5_000_000n;

const { setTimeout, clearTimeout } = globalThis;

/** @type {Set<{ pollable: any, signal?: AbortSignal | null, end: (error?: unknown) => void }>} */
const waits = new Set();
/** @type {ReturnType<typeof setTimeout> | undefined} */
let nextTurn;

/**
 * Waits until `source`, a stream or a future, is ready.
 * @param {any} source
 * @param {AbortSignal | null} [signal]
 * @returns {Promise<void>}
 */
export function ready(source, signal) {
  return new Promise((resolve, reject) => {
    const end = (/** @type {unknown} */ error) => {
      waits.delete(wait);
      wait.pollable[Symbol.dispose]();
      if (error === undefined) resolve();
      else reject(error);
    };
    const wait = { pollable: source.subscribe(), signal, end };
    waits.add(wait);
    nextTurn ??= setTimeout(takeTurn);
  });
}

function takeTurn() {
  for (const { signal, end } of waits) if (signal?.aborted) end(signal.reason ?? null);
  const waiting = [...waits];
  /** @type {Uint32Array} */
  const found = using(subscribeDuration(TURN), (limit) => poll([...waiting.map((wait) => wait.pollable), limit]));
  for (const index of found) waiting[index]?.end();
  nextTurn = waits.size > 0 ? setTimeout(takeTurn) : undefined;
}

/** Fails every wait, so that the code behind each drops its handles. */
export function abandonWaits() {
  if (nextTurn === undefined) return;
  clearTimeout(nextTurn);
  nextTurn = undefined;
  for (const { end } of waits) end(ABANDONED);
}

/** What a wait fails with when its call has ended. */
export const ABANDONED = Symbol("abandoned");
