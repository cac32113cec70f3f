// What the streams library needs of `process` and `abort-controller`. The whole `process` is itself made of streams.

export { nextTick } from "../timers.js";
export const { AbortController, AbortSignal } = globalThis;
