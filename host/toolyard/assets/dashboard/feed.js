// A filtered table that follows the host, newest first.

import { fill, h } from "./dom.js";
import { field, input, select } from "./forms.js";
import { poll, remember } from "./router.js";
import { button, empty, failure, table, tableRow } from "./widgets.js";

const POLL_MS = 2000;
const TYPING_MS = 200;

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

/**
 * @template Row
 * @param {Visit} visit
 * @param {object} options
 * @param {Record<string, HTMLInputElement | HTMLSelectElement>} options.filters By their names in the query.
 * @param {(query: Record<string, string>, shown: Row[]) => Promise<{rows: Row[], more: boolean}>} options.load
 *   Gives the newest rows, or if some are `shown`, those and older ones.
 * @param {import("./widgets.js").Column<Row>[]} options.columns
 * @param {Child} options.whenEmpty
 */
export async function feed({ path, signal }, { filters, load, columns, whenEmpty }) {
  const live = input({ type: "checkbox", checked: true });
  const grid = table(columns, []);
  const footer = h("div", { class: "feed-end" });
  const query = () => Object.fromEntries(Object.entries(filters).map(([name, control]) => [name, control.value]));
  /** @type {Map<string, HTMLElement>} */
  let drawn = new Map();
  /** @type {Row[]} */
  let shown = [];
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
  const report = (/** @type {unknown} */ error) => fill(footer, failure(error));

  /** @param {Row[]} kept */
  async function update(kept = []) {
    const request = ++requests;
    const { rows, more } = await load(query(), kept);
    if (request !== requests) return;
    draw(rows);
    const isFiltered = Object.values(query()).some(Boolean);
    const end = rows.length ? more && older : isFiltered ? noMatch : whenEmpty;
    if (footer.firstChild !== end) fill(footer, end);
  }

  let typing = 0;
  for (const control of Object.values(filters)) {
    control.addEventListener("input", () => {
      remember(path, query());
      clearTimeout(typing);
      typing = setTimeout(() => update().catch(report), TYPING_MS);
    });
  }
  await update();
  poll(signal, POLL_MS, async () => live.checked && update());
  const toolbar = h("div", { class: "toolbar", role: "search" }, Object.values(filters), field("Live", live));
  return h("section", { class: "card" }, toolbar, grid, footer);
}
