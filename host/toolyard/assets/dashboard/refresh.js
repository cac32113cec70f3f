// Keeps a page up to date, and says so when that fails.

import { fill, h } from "./dom.js";
import { moment } from "./format.js";
import { messageOf, notice, prose } from "./widgets.js";

const PATIENCE_MS = 15_000;

/** Why each poll that is failing fails, and when it last worked. @type {Map<symbol, [why: string, since: string]>} */
const failures = new Map();

export const staleBanner = h("div", { role: "alert", hidden: true });

function showFailures() {
  const [first] = failures.values();
  staleBanner.hidden = !first;
  const words = first && notice("warn", h("b", {}, `Not refreshed since ${moment(first[1])}. `), prose(first[0]));
  // Filling it with the same words would have a screen reader repeat them.
  if (staleBanner.textContent !== (words?.textContent ?? "")) fill(staleBanner, words);
}

/**
 * Runs `step` again and again while the page is in view.
 * @param {AbortSignal} signal
 * @param {number} ms
 * @param {() => Promise<unknown>} step
 * @param {{isEager?: boolean}} options An eager poll starts at once, and goes on in a tab that is hidden.
 */
export function poll(signal, ms, step, { isEager = false } = {}) {
  const id = Symbol();
  let refreshed = new Date().toISOString();
  /** @param {string} [why] */
  function report(why) {
    if (why && !signal.aborted) failures.set(id, [why, refreshed]);
    else failures.delete(id);
    showFailures();
  }
  async function attempt() {
    const slow = setTimeout(() => report("The host is slow to answer."), PATIENCE_MS);
    try {
      await step();
      refreshed = new Date().toISOString();
      report();
    } catch (error) {
      report(messageOf(error));
    }
    clearTimeout(slow);
  }
  async function repeat() {
    if (signal.aborted) return;
    if (isEager || !document.hidden) await attempt();
    setTimeout(repeat, ms);
  }
  signal.addEventListener("abort", () => report());
  setTimeout(repeat, isEager ? 0 : ms);
}
