// One entry of the journal, with what was recorded of its call.

import { get } from "../../api.js";
import { closeButton, open } from "../../dialog.js";
import { h } from "../../dom.js";
import { count, day, clock, duration, indented, isJson, unmasked, unmaskedLines } from "../../format.js";
import { href } from "../../router.js";
import { badge, effectsBadge, facts, later, listing, notice, prose, time } from "../../widgets.js";

const WAYS = { command: "A command", dashboard: "The dashboard", tool: "An admin tool", file: "An edit to a file" };
const APPROVALS = { argument: "By its argument", person: "By the client's user", operator: "By the operator" };
const PARTS = /** @type {const} */ ({ arguments: "Arguments", result: "Result", error: "Error" });

/** @param {Author} author */
function authorInWords({ via, user, key, program, address }) {
  const details = [user && `as ${user}`, key && `with the key ${key}`, program && `in ${program}`];
  return unmasked([WAYS[via] ?? via, ...details, address && `from ${address}`].filter(Boolean).join(", "));
}

/** A link to the entries that have this in common. @param {string} filter @param {string} [value] */
function others(filter, value) {
  return value && h("a", { href: href(["receipts"], { [filter]: value }) }, unmasked(value));
}

/** A count that is not known is left out, which is not the same as 0. @param {number} [number] */
const ifKnown = (number) => typeof number === "number" && count(number);

/** @param {Entry} entry */
function entryFacts(entry) {
  const { receipt, outcome, code, error, client, client_version, hosts, approval, approved_by, by } = entry;
  return facts({
    At: time(entry.at, (at) => `${day(at)}, ${clock(at, "medium")}`),
    Tool: others("tool", receipt?.tool),
    Plugin: receipt?.server,
    Name: entry.name && unmasked(entry.name),
    Outcome: outcome && [badge(outcome), " ", effectsBadge(receipt)],
    Error: unmasked([code, error].filter(Boolean).join(": ")),
    Took: typeof entry.duration_us === "number" && duration(entry.duration_us / 1000),
    Caller: receipt && unmasked(receipt.caller ?? "anonymous"),
    Key: entry.key,
    Client: client && [others("client", client), " ", unmasked(client_version ?? "")],
    Session: others("session", entry.session),
    Process: entry.process,
    Address: entry.address,
    Approved: approval && APPROVALS[approval],
    "Approved in": approved_by && authorInWords(approved_by),
    "Hosts reached": hosts && (hosts.join(", ") || "None"),
    "Files changed": ifKnown(entry.files_changed),
    "Rows changed": ifKnown(entry.rows_changed),
    "Made by": by && authorInWords(by),
    Request: receipt && h("span", { class: "mono" }, receipt.request_id),
    Parent: receipt?.parent && h("span", { class: "mono" }, others("q", receipt.parent)),
  });
}

/** @param {string} title @param {RecordedPart} part */
function recordedPart(title, { state, text = "" }) {
  const body = {
    kept: () => listing(unmaskedLines(isJson(text) ? indented(text) : text), title),
    gone: () => h("p", { class: "muted" }, "Erased, or pushed out by newer records."),
    altered: () => notice("bad", "What is stored does not match this entry's hash, so it has been altered."),
  };
  return [h("h3", {}, title), body[state]()];
}

/** @param {string} id */
async function recorded(id) {
  /** @type {{recorded: Partial<Record<keyof typeof PARTS, RecordedPart>>}} */
  const { recorded } = await get(`receipts/${encodeURIComponent(id)}`);
  const parts = Object.entries(PARTS).map(([name, title]) => {
    const part = recorded[/** @type {keyof typeof PARTS} */ (name)];
    return part && recordedPart(title, part);
  });
  return h("div", { class: "stack" }, parts);
}

/** @param {Entry} entry @param {string} title */
export function showEntry(entry, title) {
  const id = entry.receipt?.request_id;
  const muted = (/** @type {string} */ words) => h("p", { class: "muted" }, prose(words));
  const unrecorded = 'Its arguments were not recorded. `record = "arguments"` in toolyard.toml keeps them.';
  const stored = h(
    "details",
    { open: !id },
    h("summary", {}, "The whole entry"),
    listing(unmaskedLines(JSON.stringify(entry, null, 2)), "The entry"),
  );
  const body = [
    h("div", { tabindex: -1, autofocus: true }, entryFacts(entry)),
    id && entry.recorded && later(recorded(id), muted("Reading what was recorded…")),
    entry.kind === "tool_call" && !entry.recorded && muted(unrecorded),
    stored,
    id && muted(`\`toolyard receipts prove ${id}\` prints its proof.`),
  ];
  open(unmasked(title), (close) => [body, closeButton(close)], "wide");
}
