import { get } from "../api.js";
import { tell } from "../dialog.js";
import { h } from "../dom.js";
import { choiceFilter, feed, searchFilter } from "../feed.js";
import { duration, plural } from "../format.js";
import { badge, effectsBadge, empty, heading, later, listing, notice, prose, time } from "../widgets.js";

const PAGE = 50;
const OUTCOMES = ["ok", "error", "refused", "asked", "cancelled"];

/** @param {Entry} entry */
function showEntry(entry) {
  const proof = entry.receipt && prose(`\`toolyard receipts prove ${entry.receipt.request_id}\` prints its proof.`);
  tell(
    "Journal entry",
    listing(JSON.stringify(entry, null, 2), "The entry"),
    proof && h("p", { class: "muted" }, proof),
  );
}

/** @param {Entry} entry */
function subject(entry) {
  const { receipt, kind, name, count, code, error } = entry;
  const label = receipt
    ? receipt.tool || "(no name)"
    : [kind.replaceAll("_", " "), name ?? count].filter(Boolean).join(": ");
  return [
    h("button", { type: "button", class: receipt ? "link mono" : "link", onclick: () => showEntry(entry) }, label),
    receipt?.effects && [" ", effectsBadge(receipt)],
    (code || error) && h("p", { class: "muted clamp" }, [code, error].filter(Boolean).join(": ")),
  ];
}

/** @type {import("../widgets.js").Column<Entry>[]} */
const COLUMNS = [
  ["Time", ({ at }) => time(at), "tight muted"],
  ["What", subject, "lead"],
  ["Plugin", ({ receipt }) => receipt?.server, "short"],
  ["Caller", ({ receipt }) => receipt && (receipt.caller ?? "anonymous"), "short"],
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

/** @param {Verification} verification */
function verdict({ entries, streams, public_key, damage, acknowledged, notes }) {
  const lines = (/** @type {string[]} */ items) => items.length > 0 && listing(items.join("\n"), "Findings");
  const known = acknowledged.length > 0 && listing(acknowledged.join("\n"), "Acknowledged damage");
  if (damage.length) {
    const advice = prose(" Restore the files, or record the loss with `toolyard receipts acknowledge`.");
    return notice("bad", h("b", {}, "The journal is damaged."), advice, lines([...damage, ...notes]), known);
  }
  const size = ` ${plural(entries, "entry", "entries")} in ${plural(streams, "stream")}`;
  const signer = public_key && [", signed by ", h("code", { title: public_key }, `${public_key.slice(0, 16)}…`)];
  const remarks = notes.length > 0 && h("details", {}, h("summary", {}, plural(notes.length, "note")), lines(notes));
  if (known) {
    const summary = h("b", {}, "The journal verifies, but for acknowledged damage.");
    return notice("warn", summary, size, signer, known, remarks);
  }
  return notice("good", h("b", {}, "The journal verifies."), size, signer, remarks);
}

/** @param {Visit} visit */
export async function receiptsPage(visit) {
  /** @type {{plugins: PluginInfo[]}} */
  const { plugins } = await get("plugins");
  const filters = {
    q: searchFilter("Search tools, callers, errors, ids", visit.query.get("q")),
    server: choiceFilter(
      "Plugin",
      "All plugins",
      plugins.map(({ name }) => name),
      visit.query.get("server"),
    ),
    outcome: choiceFilter("Outcome", "All outcomes", OUTCOMES, visit.query.get("outcome")),
  };
  const whenEmpty = empty("receipt", "No receipts yet", "Each call appears here as it happens.");
  const entries = await feed(visit, { filters, load, columns: COLUMNS, whenEmpty });
  return [
    heading("Receipts", "The signed record of every call and change. It holds no arguments or results."),
    later(get("verify").then(verdict), notice("", "Verifying the journal…")),
    entries,
  ];
}
