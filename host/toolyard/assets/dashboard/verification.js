// Whether the journal verifies. That reads all of it, so it is done as often as its cost allows.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { keepingFocus } from "./focus.js";
import { plural } from "./format.js";
import { poll } from "./refresh.js";
import { listing, messageOf, notice, prose, time } from "./widgets.js";

const POLL_MS = 10_000;
/** The rest after a check is this many times as long as the check took. */
const REST = 30;

/** @typedef {{at: string, due: number, report?: Verification, problem?: string}} Check */

/** @type {Check | undefined} */
let last;
/** @type {Promise<Check> | undefined} */
let running;

async function verify() {
  const [at, start] = [new Date().toISOString(), Date.now()];
  const outcome = await get("verify").then(
    (report) => ({ report }),
    (error) => ({ problem: messageOf(error) }),
  );
  running = undefined;
  return (last = { at, due: Date.now() + REST * (Date.now() - start), ...outcome });
}

/** @param {Check} check */
function verdict({ at, report, problem = "" }) {
  if (!report) return notice("bad", h("b", {}, "The journal could not be verified. "), prose(problem));
  const { entries, streams, public_key, damage, acknowledged, notes } = report;
  const lines = (/** @type {string[]} */ items) => items.length > 0 && listing(items.join("\n"), "Findings");
  const known = acknowledged.length > 0 && listing(acknowledged.join("\n"), "Acknowledged damage");
  if (damage.length) {
    const advice = prose(" Restore the files, or record the loss with `toolyard receipts acknowledge`.");
    return notice("bad", h("b", {}, "The journal is damaged."), advice, lines([...damage, ...notes]), known);
  }
  const size = [" As of ", time(at), `: ${plural(entries, "entry", "entries")} in ${plural(streams, "stream")}`];
  const signer = public_key && [", signed by ", h("code", { title: public_key }, `${public_key.slice(0, 16)}…`)];
  const remarks = notes.length > 0 && h("details", {}, h("summary", {}, plural(notes.length, "note")), lines(notes));
  if (known) {
    const summary = h("b", {}, "The journal verifies, but for acknowledged damage.");
    return notice("warn", summary, size, signer, known, remarks);
  }
  return notice("good", h("b", {}, "The journal verifies."), size, signer, remarks);
}

/**
 * @param {AbortSignal} signal
 * @param {{isQuiet?: boolean}} options A quiet one shows nothing while the journal is whole.
 */
export function journalStatus(signal, { isQuiet = false } = {}) {
  const element = h("div");
  /** @param {Check} [check] */
  function show(check) {
    if (!check) return fill(element, !isQuiet && notice("", "Verifying the journal…"));
    const wasOpen = element.querySelector("details[open]");
    const content = isQuiet && check.report?.damage.length === 0 ? null : verdict(check);
    content?.querySelector("details")?.toggleAttribute("open", Boolean(wasOpen));
    if (content?.textContent !== element.textContent) keepingFocus(() => fill(element, content));
  }
  function verifyIfDue() {
    if (!last || Date.now() >= last.due) running ??= verify();
    running?.then(show);
  }
  /** For when there is reason to doubt the last check, and one that is already under way. */
  async function verifyAgain() {
    show();
    await running;
    last = undefined;
    verifyIfDue();
  }
  verifyIfDue();
  show(running ? undefined : last);
  poll(signal, POLL_MS, async () => verifyIfDue());
  return { element, verifyAgain };
}
