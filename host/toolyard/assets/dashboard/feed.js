// A filtered table that follows the host, newest first.

import { fill, h } from "./dom.js";
import { keepingFocus } from "./focus.js";
import { unmasked } from "./format.js";
import { afterTyping, field, input, select } from "./forms.js";
import { icon } from "./icons.js";
import { poll } from "./refresh.js";
import { remember } from "./router.js";
import { button, empty, failure, table, tableRow } from "./widgets.js";

const POLL_MS = 2000;

/** @param {string} label @param {string | null} value */
export function searchFilter(label, value) {
  return input({ type: "search", value, placeholder: label, "aria-label": label });
}

/** @param {string} label @param {string} any @param {string[]} choices @param {string | null} chosen */
export function choiceFilter(label, any, choices, chosen) {
  const offered = [...new Set(chosen ? [...choices, chosen] : choices)];
  return select([["", any], ...offered.map((choice) => /** @type {[string, string]} */ ([choice, choice]))], chosen, {
    "aria-label": label,
  });
}

/** A filter that a link has set, and that a click takes away. @param {string} label @param {string | null} value */
export function linkedFilter(label, value) {
  const attributes = { type: "button", class: "button chip", value, hidden: !value, title: "Take this filter away" };
  const chip = h("button", attributes, h("span", {}, `${label}: ${unmasked(value ?? "")}`), icon("close"));
  chip.addEventListener("click", () => {
    chip.parentElement?.querySelector("input")?.focus();
    Object.assign(chip, { value: "", hidden: true }).dispatchEvent(new Event("input"));
  });
  return chip;
}

/**
 * @template Row
 * @typedef {{rows: Row[], more: boolean, note?: string}} Batch `note` says why the rows end, if there are others.
 */

/**
 * @template Row
 * @param {Visit} visit
 * @param {object} options
 * @param {Record<string, HTMLElement & {value: string}>} options.filters By their names in the query.
 * @param {(query: Record<string, string>, shown: Row[]) => Promise<Batch<Row>>} options.load
 *   Gives the newest rows, or if some are `shown`, those and older ones.
 * @param {import("./widgets.js").Column<Row>[]} options.columns
 * @param {Child} options.whenEmpty
 * @param {(before: Row[], now: Row[]) => unknown} [options.onRefresh] Is told when the same query has been asked again.
 */
export async function feed({ path, signal }, { filters, load, columns, whenEmpty, onRefresh }) {
  const live = input({ type: "checkbox", checked: true });
  const grid = table(columns, []);
  const problem = h("div", { class: "padded" });
  const remark = h("p", { class: "feed-note muted" });
  const footer = h("div", { class: "feed-end" });
  const query = () => Object.fromEntries(Object.entries(filters).map(([name, control]) => [name, control.value]));
  /** @type {Map<string, HTMLElement>} */
  let drawn = new Map();
  /** @type {Row[]} */
  let shown = [];
  let shownQuery = "";
  let requests = 0;

  /**
   * Moves no row that stays, so that focus and selected text survive an update.
   * @param {Row[]} rows
   */
  function draw(rows) {
    const before = drawn;
    drawn = new Map();
    for (const row of (shown = rows)) {
      let key = JSON.stringify(row);
      while (drawn.has(key)) key += "+";
      drawn.set(key, before.get(key) ?? tableRow(columns, row));
    }
    for (const [key, element] of before) if (!drawn.has(key)) element.remove();
    const body = grid.tBodies[0];
    let next = body.firstElementChild;
    for (const element of drawn.values()) {
      if (element === next) next = element.nextElementSibling;
      else body.insertBefore(element, next);
    }
    grid.hidden = !rows.length;
  }

  const older = button("Show older", () => {
    live.checked = false;
    update(shown).catch(report);
  });
  const noMatch = empty("lines", "Nothing matches", "Try fewer words, or clear the filters.");
  const report = (/** @type {unknown} */ error) => fill(problem, failure(error)).scrollIntoView({ block: "nearest" });

  /** @param {Row[]} kept */
  async function update(kept = []) {
    const request = ++requests;
    const asked = query();
    const { rows, more, note } = await load(asked, kept);
    if (request !== requests) return;
    if (JSON.stringify(asked) === shownQuery) onRefresh?.(shown, rows);
    shownQuery = JSON.stringify(asked);
    const isFiltered = Object.values(asked).some(Boolean);
    const end = rows.length ? more && older : isFiltered ? noMatch : whenEmpty;
    keepingFocus(() => {
      draw(rows);
      if (footer.firstChild !== end) fill(footer, end);
    });
    fill(problem);
    fill(remark, note);
  }

  const controls = Object.values(filters);
  for (const control of controls) control.addEventListener("input", () => remember(path, query()));
  afterTyping(controls, () => update().catch(report));
  await update();
  poll(signal, POLL_MS, async () => live.checked && update());
  const toolbar = h("div", { class: "toolbar", role: "search" }, controls, field("Live", live));
  return h("section", { class: "card" }, toolbar, problem, grid, footer, remark);
}
