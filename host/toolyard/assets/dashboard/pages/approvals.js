// The calls that wait for the operator's yes.

import { get, post } from "../api.js";
import { open, toast } from "../dialog.js";
import { fill, h } from "../dom.js";
import { keepingFocus } from "../focus.js";
import { relative, unmasked, unmaskedLines } from "../format.js";
import { form } from "../forms.js";
import { button, empty, facts, heading, listing, prose, table, time } from "../widgets.js";

/** The banner keeps this up to date. Its one event is `change`. */
class WaitingCalls extends EventTarget {
  /** Oldest first. @type {Approval[]} */
  calls = [];

  async load() {
    /** @type {{approvals: Approval[]}} */
    const { approvals } = await get("approvals");
    this.calls = approvals.toSorted((a, b) => Date.parse(a.at) - Date.parse(b.at));
    this.dispatchEvent(new Event("change"));
  }
}

export const waitingCalls = new WaitingCalls();

/**
 * A call is decided in a dialog, since in a list that moves, a click could land on another call.
 * @param {Approval} call
 */
export function review(call) {
  const about = facts({
    Tool: h("b", { class: "mono" }, unmasked(call.tool)),
    Plugin: call.server,
    Caller: unmasked(call.caller ?? "anonymous"),
    Client: call.client && unmasked(call.client),
    Address: call.address,
    Asked: time(call.at),
    Expires: time(call.expires),
  });
  const body = [about, h("h3", {}, "Arguments"), listing(unmaskedLines(call.arguments), "Arguments", "whole")];
  open("Approve this call?", (close) => {
    const decline = h("button", { class: "button" }, "Decline");
    /** @param {HTMLElement | null} pressed */
    async function submit(pressed) {
      const approve = pressed !== decline;
      await post("approvals/decide", { id: call.id, approve });
      toast(`${approve ? "Approved" : "Declined"} ${call.tool}`);
      // The decision stands even if this fails, and the banner's next try reports that.
      await waitingCalls.load().catch(() => {});
      close();
    }
    return form(body, { verb: "Approve", beside: [button("Not now", close), decline], submit });
  });
}

/** @type {import("../widgets.js").Column<Approval>[]} */
const COLUMNS = [
  ["Asked", ({ at }) => time(at), "tight muted"],
  ["Tool", ({ tool }) => h("b", { class: "mono" }, unmasked(tool)), "lead"],
  ["Caller", ({ caller }) => unmasked(caller ?? "anonymous")],
  ["Client", ({ client }) => client && unmasked(client)],
  ["Expires", ({ expires }) => time(expires, relative)],
  ["", (call) => button("Review…", () => review(call), "small primary"), "tight"],
];

/** @param {Visit} visit */
export async function approvalsPage({ signal }) {
  const advice = prose('With `approval = "operator"` in toolyard.toml, a call that needs approval waits here.');
  const list = h("section", { class: "card" });
  let shown = "";
  function draw() {
    const { calls } = waitingCalls;
    const content = calls.length ? table(COLUMNS, calls) : empty("check", "No call is waiting", advice);
    const gist = JSON.stringify([calls.map(({ id }) => id), content.textContent]);
    if (gist !== shown) keepingFocus(() => fill(list, content));
    shown = gist;
  }
  waitingCalls.addEventListener("change", draw, { signal });
  await waitingCalls.load();
  return [heading("Approvals", "Each yes lets one call run, with exactly the arguments that you were shown."), list];
}
