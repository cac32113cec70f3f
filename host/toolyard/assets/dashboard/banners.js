// What is shown above every page.

import { fill, h } from "./dom.js";
import { keepingFocus } from "./focus.js";
import { plural } from "./format.js";
import { review, waitingCalls } from "./pages/approvals.js";
import { poll, staleBanner } from "./refresh.js";
import { countInTitle } from "./router.js";
import { button, notice, split } from "./widgets.js";

const POLL_MS = 2000;

/** @param {Approval[]} calls */
function waiting(calls) {
  const [oldest] = calls;
  const words = h("b", {}, `${plural(calls.length, "call waits", "calls wait")} for your approval. `);
  const action = button("Review…", () => review(oldest), "small primary");
  return notice("warn", split([words, h("code", {}, oldest.tool)], action));
}

/** @param {AbortSignal} signal */
export function banners(signal) {
  const approvals = h("div", { role: "region", "aria-label": "Waiting calls", "aria-live": "polite" });
  let shown = "";
  waitingCalls.addEventListener(
    "change",
    () => {
      const { calls } = waitingCalls;
      const ids = calls.map(({ id }) => id).join();
      if (ids !== shown) keepingFocus(() => fill(approvals, calls.length > 0 && waiting(calls)));
      shown = ids;
      countInTitle(calls.length);
    },
    { signal },
  );
  poll(signal, POLL_MS, () => waitingCalls.load(), { isEager: true });
  return h("div", { class: "banners" }, staleBanner, approvals);
}
