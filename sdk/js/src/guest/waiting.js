// Awaits WASI's streams and futures.

import { cancel, schedule } from "./loop.js";

/** What a wait fails with when its call has ended. */
export const ABANDONED = Symbol("abandoned");

/** @type {Set<(error?: unknown) => void>} */
const waits = new Set();

/**
 * Waits until `source`, a stream or a future, is ready.
 * @param {any} source
 * @param {AbortSignal | null} [signal]
 * @returns {Promise<void>}
 */
export function ready(source, signal) {
  return new Promise((resolve, reject) => {
    if (signal?.aborted) return reject(signal.reason);
    const abort = () => end(signal?.reason ?? null);
    const end = (/** @type {unknown} */ error) => {
      waits.delete(end);
      cancel(task);
      task.pollable[Symbol.dispose]();
      signal?.removeEventListener("abort", abort);
      if (error === undefined) resolve();
      else reject(error);
    };
    const task = { pollable: source.subscribe(), keepsAlive: true, run: () => end(undefined) };
    waits.add(end);
    signal?.addEventListener("abort", abort);
    schedule(task);
  });
}

/** Fails every wait, so that the code behind each drops its handles. */
export function abandonWaits() {
  for (const end of waits) end(ABANDONED);
}
