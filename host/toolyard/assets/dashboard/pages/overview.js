import { get } from "../api.js";
import { chart } from "../chart.js";
import { fill, h } from "../dom.js";
import { compact, count, duration, percent, plural } from "../format.js";
import { icon } from "../icons.js";
import { href, poll } from "../router.js";
import { badge, button, card, empty, heading, later, prose, table, tabs } from "../widgets.js";

const RANGES = new Map([
  ["1h", "hour"],
  ["24h", "24 hours"],
  ["7d", "7 days"],
  ["30d", "30 days"],
]);
const SEVERITIES = ["error", "warning", "note"];
const BUSIEST = 10;
const POLL_MS = 10_000;

/** @type {import("../chart.js").Chart[]} */
const CHARTS = [
  {
    title: "Calls and errors",
    shape: "bars",
    format: compact,
    series: [
      { label: "Calls", look: "first", value: (step) => step.calls },
      { label: "Errors", look: "failing", value: (step) => step.errors },
    ],
  },
  {
    title: "Latency",
    shape: "lines",
    format: duration,
    series: [
      { label: "95th percentile", look: "second", value: (step) => step.p95_ms },
      { label: "Mean", look: "first", value: (step) => step.mean_ms },
    ],
  },
];

/** @type {import("../widgets.js").Column<Overview["tools"][number]>[]} */
const COLUMNS = [
  ["Tool", ({ tool }) => h("a", { class: "mono", href: href(["receipts"], { q: tool }) }, tool), "lead"],
  ["Plugin", ({ server }) => server || "–"],
  ["Calls", ({ calls }) => count(calls), "number"],
  ["Errors", ({ errors }) => h("span", { class: errors ? "text-bad" : "muted" }, count(errors)), "number"],
  ["Mean", ({ mean_ms }) => duration(mean_ms), "number"],
  ["95th", ({ p95_ms }) => duration(p95_ms), "number"],
];

/** @param {Overview} overview */
function tiles({ totals: { calls, errors, mean_ms, p95_ms }, tools }) {
  const all = [
    ["Calls", count(calls), calls ? `to ${plural(tools.length, "tool")}` : "none yet"],
    ["Errors", count(errors), calls ? `${percent(errors, calls)} of calls` : "none yet"],
    ["Mean latency", duration(mean_ms), "from arrival to result"],
    ["95th percentile", duration(p95_ms), "about 1 call in 20 is slower"],
  ];
  return h(
    "dl",
    { class: "tiles" },
    all.map(([name, value, note]) =>
      h("div", { class: "card" }, h("dt", {}, name), h("dd", {}, value), h("dd", {}, note)),
    ),
  );
}

/** @param {Overview} overview @param {string} range */
function activity(overview, range) {
  if (!overview.totals.calls) {
    const advice = prose(
      "Calls appear here from every client, on stdio too. `toolyard config CLIENT` prints the entry that connects one.",
    );
    const action = h("a", { class: "button primary", href: href(["try"]) }, "Try a tool");
    return h("section", { class: "card" }, empty("chart", `No calls in the last ${RANGES.get(range)}`, advice, action));
  }
  const minutes = overview.step_seconds / 60;
  const step = minutes < 60 ? plural(minutes, "minute") : plural(minutes / 60, "hour");
  const charts = CHARTS.map((options) => card(options.title, `steps of ${step}`, chart(options, overview.series)));
  const tools = overview.tools.toSorted((a, b) => b.calls - a.calls);
  const share = tools.length > BUSIEST && `${BUSIEST} of ${count(tools.length)}`;
  return [
    tiles(overview),
    h("div", { class: "columns" }, charts),
    card("Busiest tools", share, table(COLUMNS, tools.slice(0, BUSIEST))),
  ];
}

/** @param {Finding} finding */
function findingRow({ severity, server, message, fix }) {
  return h(
    "li",
    {},
    badge(severity),
    h("div", {}, h("p", {}, prose(message)), h("p", { class: "muted" }, prose(fix))),
    server && h("a", { class: "button small", href: href(["plugins", server]) }, `Open ${server}`),
  );
}

/** @param {{findings: Finding[]}} check */
function findingsList({ findings }) {
  if (!findings.length)
    return empty("shield", "Nothing to fix", "Listeners, file modes, grants, keys and plugins all passed.");
  const sorted = findings.toSorted((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));
  return h("ul", { class: "rows findings" }, sorted.map(findingRow));
}

/**
 * The findings are at the foot of the page, so its head says when some matter.
 * @param {{findings: Finding[]}} check
 * @param {HTMLElement} list
 */
function findingsShortcut({ findings }, list) {
  const serious = findings.filter(({ severity }) => severity !== "note").length;
  return serious > 0 && button(plural(serious, "security finding"), () => list.scrollIntoView(), "warn", icon("alert"));
}

/** @param {Visit} visit */
export async function overviewPage({ query, signal }) {
  const range = [...RANGES.keys()].find((range) => range === query.get("range")) ?? "24h";
  const load = async () => activity(await get("overview", { range }), range);
  const figures = h("div", { class: "stack" }, await load());
  poll(signal, POLL_MS, async () => {
    const fresh = await load();
    if (!figures.matches(":focus-within, :has(.chart:hover)")) fill(figures, fresh);
  });
  const ranges = tabs(
    "Range",
    [...RANGES.keys()].map((each) => [each, href([""], { range: each }), each === range]),
    "segments",
  );
  const check = get("security");
  const security = card(
    "Security check",
    null,
    later(check.then(findingsList), h("p", { class: "padded muted" }, "Checking…")),
  );
  const shortcut = later(
    check.then(
      (check) => findingsShortcut(check, security),
      () => null,
    ),
    null,
  );
  return [
    heading("Overview", `Tool calls from every client in the last ${RANGES.get(range)}.`, shortcut, ranges),
    figures,
    security,
  ];
}
