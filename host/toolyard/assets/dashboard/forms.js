// Labelled controls, and forms that show why the host refused them.

import { fill, h, newId } from "./dom.js";
import { failure } from "./widgets.js";

/** @param {Child} label @param {HTMLElement} control @param {Child} [hint] */
export function field(label, control, hint) {
  control.id = newId();
  const hintId = newId();
  if (hint) control.setAttribute("aria-describedby", hintId);
  const caption = h("label", { for: control.id }, label);
  const isCheckbox = control.getAttribute("type") === "checkbox";
  return h(
    "div",
    { class: isCheckbox ? "field check" : "field" },
    isCheckbox ? [control, caption] : [caption, control],
    hint && h("p", { class: "hint", id: hintId }, hint),
  );
}

/** @param {import("./dom.js").Attributes} attributes */
export function input(attributes = {}) {
  return h("input", { type: "text", autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });
}

/** @param {string} text @param {import("./dom.js").Attributes} attributes */
export function editor(text, attributes = {}) {
  return h("textarea", { class: "mono", rows: 3, spellcheck: "false", ...attributes }, text);
}

/**
 * @param {[value: string, label: string][]} options
 * @param {string | null} [chosen]
 * @param {import("./dom.js").Attributes} attributes
 */
export function select(options, chosen, attributes = {}) {
  const items = options.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", attributes, items);
}

/**
 * @param {Child} body
 * @param {{verb: string, look?: string, beside?: Child, submit: () => Promise<unknown>}} options
 */
export function form(body, { verb, look = "primary", beside, submit }) {
  const problem = h("div");
  const go = h("button", { class: `button ${look}` }, verb);
  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    // Not `disabled`, which would drop the keyboard's focus.
    if (go.ariaDisabled) return;
    go.ariaDisabled = "true";
    fill(problem);
    await submit().catch((error) => fill(problem, failure(error)).scrollIntoView({ block: "nearest" }));
    go.ariaDisabled = null;
  }
  return h("form", { class: "stack", onsubmit }, body, problem, h("div", { class: "actions" }, beside, go));
}
