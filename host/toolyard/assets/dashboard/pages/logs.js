import { get } from "../api.js";
import { h } from "../dom.js";
import { choiceFilter, feed, searchFilter } from "../feed.js";
import { count } from "../format.js";
import { href } from "../router.js";
import { badge, empty, heading, time } from "../widgets.js";

const PAGE = 100;
/** The host gives no more lines than this. */
const MOST = 50_000;
const KINDS = ["host", "plugin", "denial", "call", "approval"];

/** @param {LogLine} line */
function message({ message, request_id }) {
  const receipt = request_id && h("a", { href: href(["receipts"], { q: request_id }), title: request_id }, "Receipt");
  return [h("span", { class: "mono verbatim" }, message), receipt && [" ", receipt]];
}

/** @type {import("../widgets.js").Column<LogLine>[]} */
const COLUMNS = [
  ["Time", ({ at }) => time(at), "tight muted"],
  ["Level", ({ level }) => badge(level), "tight"],
  ["Kind", ({ kind }) => kind, "tight muted"],
  [
    "Plugin",
    ({ server, kind }) =>
      server && h("a", { href: href(["plugins", server, kind === "denial" ? "access" : "tools"]) }, server),
    "short",
  ],
  ["Message", message, "lead"],
];

/** @param {Record<string, string>} query @param {LogLine[]} shown */
async function load(query, shown) {
  const limit = Math.min(Math.max(2 * shown.length, PAGE), MOST);
  /** @type {{logs: LogLine[], more: boolean}} */
  const { logs, more } = await get("logs", { ...query, limit: String(limit) });
  const rows = logs.toReversed();
  if (more && limit < MOST) return { rows, more };
  if (more) return { rows, more: false, note: `These are the newest ${count(MOST)} lines. Search to find older ones.` };
  return { rows, more, note: rows.length > PAGE ? "The log keeps nothing older." : undefined };
}

/** @param {Visit} visit */
export async function logsPage(visit) {
  /** @type {{plugins: PluginInfo[]}} */
  const { plugins } = await get("plugins");
  const filters = {
    contains: searchFilter("Search messages and request ids", visit.query.get("contains")),
    server: choiceFilter(
      "Plugin",
      "All plugins",
      plugins.map(({ name }) => name),
      visit.query.get("server"),
    ),
    kind: choiceFilter("Kind", "All kinds", KINDS, visit.query.get("kind")),
  };
  const whenEmpty = empty(
    "lines",
    "Nothing is logged yet",
    "What plugins print, and what they are refused, appears here.",
  );
  return [
    heading("Logs", "From every process that uses this home, newest first."),
    await feed(visit, { filters, load, columns: COLUMNS, whenEmpty }),
  ];
}
