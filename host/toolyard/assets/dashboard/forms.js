// Labelled controls, and forms that show why the host refused them.

import { fill, h, newId } from "./dom.js";
import { failure, messageOf, warnings } from "./widgets.js";

const TYPING_MS = 200;

/** @param {Child} label @param {HTMLElement} control @param {Child} [hint] @param {Child} [remark] */
export function field(label, control, hint, remark) {
  control.id = newId();
  const hintId = newId();
  if (hint) control.setAttribute("aria-describedby", hintId);
  const caption = h("label", { for: control.id }, label);
  const isCheckbox = control.getAttribute("type") === "checkbox";
  return h(
    "div",
    { class: isCheckbox ? "field check" : "field" },
    isCheckbox ? [control, caption] : [caption, control],
    remark,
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

/** Runs `act` when there is a pause in the typing. @param {HTMLElement[]} controls @param {() => unknown} act */
export function afterTyping(controls, act) {
  let pause = 0;
  for (const control of controls) {
    control.addEventListener("input", () => {
      clearTimeout(pause);
      pause = setTimeout(act, TYPING_MS);
    });
  }
}

/**
 * A place that shows what the host makes of these controls, as they are edited.
 * @param {string} label
 * @param {HTMLElement[]} controls
 * @param {() => Promise<Child>} load
 */
export function preview(label, controls, load) {
  const place = h("div", { class: "stack", role: "group", "aria-label": label, "aria-live": "polite" });
  let requests = 0;
  async function update() {
    const request = ++requests;
    const content = await load().catch((error) => warnings([messageOf(error)]));
    if (request === requests) fill(place, content);
  }
  afterTyping(controls, update);
  update();
  return place;
}

/**
 * @param {Child} body
 * @param {object} options
 * @param {string} options.verb
 * @param {string} [options.look]
 * @param {Child} [options.beside]
 * @param {(pressed: HTMLElement | null) => Promise<unknown>} options.submit
 */
export function form(body, { verb, look = "primary", beside, submit }) {
  const problem = h("div");
  const go = h("button", { class: `button ${look}` }, verb);
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    // Not `disabled`, which would drop the keyboard's focus.
    if (go.ariaDisabled) return;
    go.ariaDisabled = "true";
    fill(problem);
    await submit(event.submitter).catch((error) => fill(problem, failure(error)).scrollIntoView({ block: "nearest" }));
    go.ariaDisabled = null;
  }
  return h("form", { class: "stack", onsubmit }, body, problem, h("div", { class: "actions" }, beside, go));
}
