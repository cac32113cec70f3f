import { get } from "../api.js";
import { h } from "../dom.js";
import { choiceFilter, feed, searchFilter } from "../feed.js";
import { href } from "../router.js";
import { badge, empty, heading, time } from "../widgets.js";

const PAGE = 100;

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
  ["Message", ({ message }) => h("span", { class: "mono verbatim" }, message), "lead"],
];

/** @param {Record<string, string>} query @param {LogLine[]} shown */
async function load(query, shown) {
  const limit = shown.length + PAGE;
  /** @type {{logs: LogLine[]}} */
  const { logs } = await get("logs", { ...query, limit: String(limit) });
  return { rows: logs.toReversed(), more: logs.length === limit };
}

/** @param {Visit} visit */
export async function logsPage(visit) {
  /** @type {{plugins: PluginInfo[]}} */
  const { plugins } = await get("plugins");
  const filters = {
    contains: searchFilter("Search messages", visit.query.get("contains")),
    server: choiceFilter(
      "Plugin",
      "All plugins",
      plugins.map(({ name }) => name),
      visit.query.get("server"),
    ),
    kind: choiceFilter("Kind", "All kinds", ["host", "plugin", "denial"], visit.query.get("kind")),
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
