// Charts over time. Across, they are laid out in percentages, so they fit any width and their text keeps its size.

import { fill, h, svg } from "./dom.js";
import { clock, day } from "./format.js";

const TOP = 8;
const HEIGHT = 140;

/**
 * @typedef {{label: string, look: string, value: (step: Step) => number | null}} Series
 * @typedef {object} Chart
 * @property {string} title
 * @property {"bars" | "lines"} shape
 * @property {Series[]} series The first is drawn at the back.
 * @property {(value: number) => string} format
 */

/** A round number at or above `peak`, whose half is round too. @param {number} peak */
function ceiling(peak) {
  const magnitude = 10 ** Math.floor(Math.log10(peak));
  return magnitude * ([1, 2, 3, 4, 6, 8].find((factor) => factor * magnitude >= peak) ?? 10);
}

/** @param {(number | null)[]} heights */
function bars(heights) {
  const visible = (/** @type {number} */ height) => Math.max(height, 2);
  return heights
    .map((height, x) => (height ? `M${x + 0.14} ${HEIGHT}v${-visible(height)}h.72V${HEIGHT}z` : ""))
    .join("");
}

/** Leaves a gap at a step with no value. @param {(number | null)[]} heights */
function lines(heights) {
  const start = (/** @type {number} */ x) => (typeof heights[x - 1] === "number" ? "L" : "M");
  return heights.map((height, x) => (height === null ? "" : `${start(x)}${x + 0.5} ${HEIGHT - height}`)).join("");
}

/** Marks the values that no line reaches. @param {(number | null)[]} heights */
function dots(heights) {
  const isAlone = (/** @type {number} */ x) => (heights[x - 1] ?? heights[x + 1] ?? null) === null;
  return heights.map((height, x) => (height !== null && isAlone(x) ? `M${x + 0.5} ${HEIGHT - height}h0` : "")).join("");
}

/** @param {Step[]} steps */
function timeAxis(steps) {
  const days = (Date.parse(steps[steps.length - 1].at) - Date.parse(steps[0].at)) / 86_400_000;
  return [0.1, 0.3, 0.5, 0.7, 0.9].map((share) => {
    const index = Math.floor(share * steps.length);
    const position = { x: `${(100 * (index + 0.5)) / steps.length}%`, y: TOP + HEIGHT + 20, "text-anchor": "middle" };
    return svg("text", position, days > 2 ? day(steps[index].at) : clock(steps[index].at));
  });
}

/** @param {Chart} options @param {Step[]} steps @param {SVGElement} cursor */
function drawing({ shape, series, format }, steps, cursor) {
  const peak = Math.max(...series.flatMap(({ value }) => steps.map((step) => value(step) ?? 0)));
  const top = ceiling(shape === "bars" ? Math.ceil((peak || 1) / 4) * 4 : peak || 1);
  const grid = [0, 0.5, 1].map((share) => {
    const y = TOP + HEIGHT * (1 - share);
    const label = svg("text", { x: -8, y: y + 4, "text-anchor": "end" }, format(top * share));
    return [svg("line", { x2: "100%", y1: y, y2: y }), label];
  });
  const marks = series.map(({ look, value }) => {
    const heights = steps.map(value).map((value) => (value === null ? null : (HEIGHT * value) / top));
    if (shape === "bars") return svg("path", { class: `bars ${look}`, d: bars(heights) });
    return [
      svg("path", { class: `lines ${look}`, d: lines(heights) }),
      svg("path", { class: `lines dots ${look}`, d: dots(heights) }),
    ];
  });
  const area = { y: TOP, height: HEIGHT, viewBox: `0 0 ${steps.length} ${HEIGHT}`, preserveAspectRatio: "none" };
  return [grid, svg("svg", { ...area, "aria-hidden": "true" }, cursor, marks), timeAxis(steps)];
}

/**
 * `show` draws new steps in the same chart, which keeps its focus and the step that it reads out.
 * @param {Chart} options
 */
export function chart(options) {
  const { title, series, format } = options;
  const label = `${title}. The arrow keys read each step.`;
  const plot = svg("svg", { height: TOP + HEIGHT + 26, tabindex: 0, role: "img", "aria-label": label });
  const cursor = svg("rect", { class: "cursor", height: HEIGHT, width: 0 });
  const legend = h("figcaption", { "aria-live": "polite" });
  /** @type {Step[]} */
  let steps = [];
  let pointed = -1;

  /** Reads out one step, or none for -1. @param {number} index */
  function point(index) {
    const step = steps[(pointed = index)];
    cursor.setAttribute("x", String(index));
    cursor.setAttribute("width", step ? "1" : "0");
    const items = series.map(({ label, look, value }) => {
      const figure = step && value(step);
      const shown = step && h("b", {}, figure === null ? "–" : format(figure));
      return h("span", { class: `swatch ${look}` }, label, " ", shown);
    });
    const fresh = h("div", {}, items, step && h("time", {}, `${day(step.at)}, ${clock(step.at)}`));
    if (fresh.textContent !== legend.textContent) fill(legend, ...fresh.childNodes);
  }
  const within = (/** @type {number} */ index) => Math.max(0, Math.min(steps.length - 1, index));
  plot.addEventListener("pointermove", ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    point(within(Math.floor((steps.length * (clientX - left)) / width)));
  });
  plot.addEventListener("keydown", (event) => {
    const next = { ArrowLeft: pointed - 1, ArrowRight: pointed + 1, Home: 0, End: steps.length }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    point(within(next));
  });
  plot.addEventListener("focus", () => pointed < 0 && point(steps.length - 1));
  for (const type of ["pointerleave", "blur"]) plot.addEventListener(type, () => point(-1));

  /** @param {Step[]} fresh */
  function show(fresh) {
    const at = steps[pointed]?.at;
    fill(plot, drawing(options, (steps = fresh), cursor));
    point(at ? within(steps.findIndex((step) => step.at === at)) : -1);
  }
  return { element: h("figure", { class: "chart" }, legend, plot), show };
}
