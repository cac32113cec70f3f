import { get } from "../api.js";
import { h } from "../dom.js";
import { choiceFilter, feed, linkedFilter, searchFilter } from "../feed.js";
import { duration } from "../format.js";
import { journalStatus } from "../verification.js";
import { badge, effectsBadge, empty, heading, time } from "../widgets.js";
import { showEntry } from "./receipts/entry.js";

const PAGE = 50;
const OUTCOMES = ["ok", "error", "refused", "asked", "cancelled", "running", "unknown"];

/** @param {Entry} entry */
function subject(entry) {
  const { receipt, kind, name, count, code, error } = entry;
  const label = receipt
    ? receipt.tool || "(no name)"
    : [kind.replaceAll("_", " "), name ?? count].filter(Boolean).join(": ");
  const onclick = () => showEntry(entry, label);
  return [
    h("button", { type: "button", class: receipt ? "link mono" : "link", onclick }, label),
    receipt?.effects && [" ", effectsBadge(receipt)],
    (code || error) && h("p", { class: "muted clamp" }, [code, error].filter(Boolean).join(": ")),
  ];
}

/** The caller and their client, or who made a change and how. @param {Entry} entry */
function who({ receipt, client, by }) {
  const [name, way] = receipt ? [receipt.caller ?? "anonymous", client] : [by?.user ?? by?.address, by?.via];
  return [name, way && h("p", { class: "muted clamp" }, way)];
}

/** @type {import("../widgets.js").Column<Entry>[]} */
const COLUMNS = [
  ["Time", ({ at }) => time(at), "tight muted"],
  ["What", subject, "lead"],
  ["Plugin", ({ receipt }) => receipt?.server, "short"],
  ["Who", who, "short"],
  [
    "Outcome",
    ({ outcome, kind }) => badge(outcome ?? (/_(added|changed|removed)$/.test(kind) ? "change" : "event")),
    "tight",
  ],
  ["Took", ({ duration_us }) => typeof duration_us === "number" && duration(duration_us / 1000), "number"],
];

/** @param {Record<string, string>} query @param {Entry[]} shown */
async function load(query, shown) {
  const oldest = shown.at(-1)?.at;
  // Entries can share a millisecond, so the last one shown is fetched again, whole.
  const newer = shown.filter(({ at }) => at !== oldest);
  const before = oldest ? new Date(Date.parse(oldest) + 1).toISOString() : "";
  const limit = PAGE + shown.length - newer.length;
  /** @type {{entries: Entry[]}} */
  const { entries } = await get("receipts", { ...query, before, limit: String(limit) });
  return { rows: [...newer, ...entries], more: entries.length === limit };
}

/**
 * Whether an entry has changed or gone, other than by ending or by being pushed off the page.
 * @param {Entry[]} before
 * @param {Entry[]} now
 */
function isRewritten(before, now) {
  const kept = new Set(now.map((entry) => JSON.stringify(entry)));
  const end = now.length < PAGE ? "" : now[now.length - 1].at;
  return before.some((entry) => entry.outcome !== "running" && entry.at > end && !kept.has(JSON.stringify(entry)));
}

/** @param {Visit} visit */
export async function receiptsPage(visit) {
  const { query, signal } = visit;
  /** @type {{plugins: PluginInfo[]}} */
  const { plugins } = await get("plugins");
  const names = plugins.map(({ name }) => name);
  const filters = {
    q: searchFilter("Search tools, callers, errors, ids", query.get("q")),
    tool: linkedFilter("Tool", query.get("tool")),
    client: linkedFilter("Client", query.get("client")),
    session: linkedFilter("Session", query.get("session")),
    server: choiceFilter("Plugin", "All plugins", names, query.get("server")),
    outcome: choiceFilter("Outcome", "All outcomes", OUTCOMES, query.get("outcome")),
  };
  const status = journalStatus(signal);
  const entries = await feed(visit, {
    filters,
    load,
    columns: COLUMNS,
    whenEmpty: empty("receipt", "No receipts yet", "Each call appears here as it happens."),
    onRefresh: (before, now) => isRewritten(before, now) && status.verifyAgain(),
  });
  return [heading("Receipts", "The signed record of every call and change."), status.element, entries];
}
