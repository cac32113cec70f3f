// The overview's totals, charts and tables.

import { chart } from "../../chart.js";
import { fill, h } from "../../dom.js";
import { keepingFocus } from "../../focus.js";
import { compact, count, duration, percent, plural } from "../../format.js";
import { href } from "../../router.js";
import { button, card, empty, prose, table } from "../../widgets.js";

const BUSIEST = 10;

/** @type {import("../../chart.js").Chart[]} */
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

/** @type {import("../../widgets.js").Column<Overview["tools"][number]>[]} */
const COLUMNS = [
  ["Tool", ({ tool }) => h("a", { class: "mono", href: href(["receipts"], { tool }) }, tool), "lead"],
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

/** Every tool that has failed is named, however few its calls. @param {Overview} overview */
function failingCard({ tools }) {
  const failing = tools.filter(({ errors }) => errors).toSorted((a, b) => b.errors - a.errors);
  return failing.length > 0 && card("Failing tools", plural(failing.length, "tool"), table(COLUMNS, failing));
}

/** @param {string} span */
function noCalls(span) {
  const advice = prose(
    "Calls appear here from every client, on stdio too. `toolyard config CLIENT` prints the entry that connects one.",
  );
  const action = h("a", { class: "button primary", href: href(["try"]) }, "Try a tool");
  return h("section", { class: "card" }, empty("chart", `No calls in the last ${span}`, advice, action));
}

/** `show` takes the newest figures, whatever has the focus. @param {string} span The range, in words */
export function figures(span) {
  const charts = CHARTS.map((options) => ({ title: options.title, step: h("span"), ...chart(options) }));
  const [totals, tables] = [h("div"), h("div", { class: "stack" })];
  const plots = h(
    "div",
    { class: "columns" },
    charts.map(({ title, step, element }) => card(title, step, element)),
  );
  let showsAll = false;

  /** @param {Overview} overview */
  function busiestCard(overview) {
    const tools = overview.tools.toSorted((a, b) => b.calls - a.calls);
    function showAll() {
      showsAll = true;
      show(overview);
    }
    const isCut = !showsAll && tools.length > BUSIEST;
    const more = isCut && button(`Show all ${count(tools.length)}`, showAll, "small");
    return card("Busiest tools", more, table(COLUMNS, isCut ? tools.slice(0, BUSIEST) : tools));
  }

  /** @param {Overview} overview */
  function show(overview) {
    const minutes = overview.step_seconds / 60;
    for (const { step, show } of charts) {
      fill(step, "steps of ", minutes < 60 ? plural(minutes, "minute") : plural(minutes / 60, "hour"));
      show(overview.series);
    }
    const hasCalls = overview.totals.calls > 0;
    keepingFocus(() => {
      plots.hidden = !hasCalls;
      fill(totals, hasCalls ? tiles(overview) : noCalls(span));
      fill(tables, hasCalls && [failingCard(overview), busiestCard(overview)]);
    });
  }
  return { element: h("div", { class: "stack" }, totals, plots, tables), show };
}
