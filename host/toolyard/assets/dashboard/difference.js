// How two versions of a plugin's tools differ. An agent follows these words, so none of them may hide.

import { h } from "./dom.js";
import { unmasked, unmaskedLines } from "./format.js";
import { badge } from "./widgets.js";

/** Comparing takes this many steps at most. Past it, all between the first and last change is marked. */
const MAX_STEPS = 4_000_000;

/** @param {unknown} value */
function asText(value) {
  return unmaskedLines(typeof value === "string" ? value : JSON.stringify(value ?? null, null, 2));
}

/**
 * Which of each list's words are in their longest common subsequence.
 * @param {string[]} was
 * @param {string[]} now
 */
function shared(was, now) {
  const kept = [was, now].map((words) => words.map(() => true));
  let [start, i, j] = [0, was.length, now.length];
  while (start < Math.min(i, j) && was[start] === now[start]) start++;
  while (start < Math.min(i, j) && was[i - 1] === now[j - 1]) [i, j] = [i - 1, j - 1];
  kept[0].fill(false, start, i);
  kept[1].fill(false, start, j);
  const [left, right] = [was.slice(start, i), now.slice(start, j)];
  if (left.length * right.length > MAX_STEPS) return kept;

  const lengths = Array.from({ length: left.length + 1 }, () => new Uint16Array(right.length + 1));
  for (const [x, word] of left.entries()) {
    for (const [y, other] of right.entries()) {
      lengths[x + 1][y + 1] = word === other ? lengths[x][y] + 1 : Math.max(lengths[x][y + 1], lengths[x + 1][y]);
    }
  }
  for (let [x, y] = [left.length, right.length]; x && y; ) {
    if (left[x - 1] === right[y - 1]) kept[0][start + --x] = kept[1][start + --y] = true;
    else if (lengths[x - 1][y] >= lengths[x][y - 1]) x--;
    else y--;
  }
  return kept;
}

/** @param {string[]} words @param {boolean[]} kept @param {"del" | "ins"} tag */
function marked(words, kept, tag) {
  /** @type {{text: string, isKept: boolean}[]} */
  const runs = [];
  for (const [index, text] of words.entries()) {
    const last = runs.at(-1);
    if (last?.isKept === kept[index]) last.text += text;
    else runs.push({ text, isKept: kept[index] });
  }
  return runs.map(({ text, isKept }) => (isKept ? text : h(tag, {}, text)));
}

/** @param {string} caption @param {Child} text */
function version(caption, text) {
  return h("figure", {}, h("figcaption", { class: "hint" }, caption), h("pre", { class: "whole" }, text));
}

/** @param {[member: string, {was?: unknown, now?: unknown}]} change */
function memberChange([member, { was, now }]) {
  const [before, after] = [was, now].map((value) => asText(value).match(/\s*\w+|\s*\S|\s+/g) ?? []);
  const [keptBefore, keptAfter] = shared(before, after);
  return h(
    "div",
    { class: "pair" },
    version(`${unmasked(member)} was`, marked(before, keptBefore, "del")),
    version(`${unmasked(member)} is now`, marked(after, keptAfter, "ins")),
  );
}

/** @param {ToolChanges} changes */
export function toolChanges({ added = [], removed = [], changed = [], definitions = {} }) {
  /** @type {(word: string, tone: string, name: string, detail?: Child) => Child} */
  const item = (word, tone, name, detail) =>
    h("li", { class: "stack" }, h("p", {}, h("b", { class: "mono" }, unmasked(name)), " ", badge(word, tone)), detail);
  const definition = (/** @type {string} */ name) =>
    Object.hasOwn(definitions, name) && version("Its definition", asText(definitions[name]));
  const items = [
    ...changed.map(({ name, changes }) => item("changed", "warn", name, Object.entries(changes).map(memberChange))),
    ...added.map((name) => item("added", "info", name, definition(name))),
    ...removed.map((name) => item("removed", "", name)),
  ];
  return items.length ? h("ul", { class: "stack changes" }, items) : h("p", {}, "Its tools are the same.");
}
