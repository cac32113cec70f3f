// The pieces that pages are made of.

import { fill, h, newId } from "./dom.js";
import { moment } from "./format.js";
import { icon } from "./icons.js";

/** @type {Record<string, string[]>} */
const TONES = {
  good: ["running", "ok", "granted", "set", "completed"],
  bad: ["failed", "error", "expired", "unknown"],
  warn: ["warning", "warn", "refused", "not granted", "not set", "needs approval", "input required"],
  info: ["loading", "asked", "write", "working"],
};

/** @param {string} word @param {string} [tone] */
export function badge(word, tone = Object.keys(TONES).find((tone) => TONES[tone].includes(word))) {
  return h("span", { class: `badge ${tone ?? ""}` }, word);
}

const EFFECTS = {
  none: () => badge("changed nothing"),
  some: () => badge("had taken effect", "warn"),
  unknown: () => badge("may have taken effect", "warn"),
};

/** What a failed write had done by then. Other calls have no such badge. @param {Receipt} [receipt] */
export function effectsBadge(receipt) {
  return receipt?.effects && EFFECTS[receipt.effects]();
}

/** @param {Child} title @param {Child} subtitle @param {...Child} actions */
export function heading(title, subtitle, ...actions) {
  return h(
    "header",
    { class: "heading" },
    h("div", {}, h("h1", { tabindex: -1 }, title), h("p", { class: "muted clamp" }, subtitle)),
    h("div", { class: "actions" }, actions),
  );
}

/** @param {string} title @param {Child} aside @param {...Child} body */
export function card(title, aside, ...body) {
  const id = newId();
  const header = h("header", {}, h("h2", { id, tabindex: -1 }, title), h("div", { class: "actions muted" }, aside));
  return h("section", { class: "card", "aria-labelledby": id }, header, body);
}

/** @param {import("./icons.js").IconName} picture @param {string} title @param {Child} advice @param {...Child} more */
export function empty(picture, title, advice, ...more) {
  return h("div", { class: "empty" }, icon(picture), h("h3", {}, title), h("p", {}, advice), more);
}

/** @param {"good" | "warn" | "bad" | ""} tone @param {...Child} body */
export function notice(tone, ...body) {
  const picture = icon(tone === "warn" || tone === "bad" ? "alert" : "shield");
  return h("div", { class: `notice ${tone}` }, picture, h("div", {}, body));
}

/** Words with an action at the far end of their line. @param {Child} words @param {Child} action */
export function split(words, action) {
  return h("div", { class: "split" }, h("p", {}, words), action);
}

/** @param {string[]} messages */
export function warnings(messages) {
  return messages.map((message) => notice("warn", prose(message)));
}

/** @param {string | null} problem */
export function brokenConfig(problem) {
  const words = h("b", {}, "toolyard.toml is broken, so the last good one is in force.");
  return problem && notice("bad", words, listing(problem, "The problem"));
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {unknown} error */
export function failure(error) {
  return h("div", { role: "alert" }, notice("bad", prose(messageOf(error))));
}

/** Sets what is between backticks as code. @param {string} text */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/** @param {string} at @param {(at: string) => string} format */
export function time(at, format = moment) {
  return h("time", { datetime: at, title: at }, format(at));
}

/** Leaves out the facts that have no value. @param {Record<string, Child>} pairs */
export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value);
  return h(
    "dl",
    { class: "facts" },
    known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** @param {string} text @param {string} label @param {string} [look] */
export function listing(text, label, look) {
  return h("pre", { class: look, tabindex: 0, role: "group", "aria-label": label }, text);
}

/** @param {string} label @param {() => unknown} onclick @param {string} look @param {Child} [picture] */
export function button(label, onclick, look = "", picture) {
  return h("button", { type: "button", class: `button ${look}`, onclick }, picture, label);
}

/** @param {string} label @param {[text: string, href: string, isCurrent: boolean][]} links @param {string} look */
export function tabs(label, links, look = "tabs") {
  const items = links.map(([text, href, isCurrent]) => h("a", { href, "aria-current": isCurrent && "page" }, text));
  return h("nav", { class: look, "aria-label": label }, items);
}

/**
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Child, look?: string]} Column
 */

/** @template Row @param {Column<Row>[]} columns @param {Row} row */
export function tableRow(columns, row) {
  return h(
    "tr",
    {},
    columns.map(([title, cell, look]) => h("td", { class: look, "data-title": title }, cell(row))),
  );
}

/** @template Row @param {Column<Row>[]} columns @param {Row[]} rows */
export function table(columns, rows) {
  const head = columns.map(([title, , look]) => h(title ? "th" : "td", { class: look }, title));
  return h(
    "table",
    {},
    h("thead", {}, h("tr", {}, head)),
    h(
      "tbody",
      {},
      rows.map((row) => tableRow(columns, row)),
    ),
  );
}

/**
 * A place for something slow, so that the rest of the page need not wait.
 * @param {Promise<Child>} content
 * @param {Child} meanwhile
 */
export function later(content, meanwhile) {
  const place = h("div", { "aria-busy": "true" }, meanwhile);
  content.catch(failure).then((child) => fill(place, child).removeAttribute("aria-busy"));
  return place;
}
