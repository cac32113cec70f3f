// Dialogs and toasts.

import { hasStatus } from "./api.js";
import { fill, h, newId } from "./dom.js";
import { markFocus } from "./focus.js";
import { field, form, input } from "./forms.js";
import { button, failure, notice, prose } from "./widgets.js";

/** Gives the focus back to what opened the first of the dialogs, even if that has been drawn again since. */
let restoreFocus = () => {};

/**
 * @param {string} title
 * @param {(close: () => void, closed: AbortSignal) => Child} body
 * @param {string} [look]
 */
export function open(title, body, look) {
  if (!document.querySelector("dialog")) restoreFocus = markFocus();
  const id = newId();
  const dialog = h("dialog", { class: look, "aria-labelledby": id });
  const closing = new AbortController();
  dialog.addEventListener("close", () => {
    closing.abort();
    dialog.remove();
    if (!document.querySelector("dialog")) restoreFocus();
  });
  const content = body(() => dialog.close(), closing.signal);
  dialog.append(h("div", { class: "stack" }, h("h2", { id }, title), content));
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {() => void} close */
export function closeButton(close) {
  return h("div", { class: "actions" }, button("Close", close));
}

/** @param {string} title @param {...Child} body */
export function tell(title, ...body) {
  open(title, (close) => [body, closeButton(close)]);
}

/**
 * A dialog whose content depends on what the host answers. If `run` fails, it shows why.
 * @param {string} title
 * @param {string} meanwhile
 * @param {string} look
 * @param {(dialog: {show: (...body: Child[]) => void, close: () => void, closed: AbortSignal}) => Promise<void>} run
 */
export function openInSteps(title, meanwhile, look, run) {
  const place = h("div", { class: "stack", tabindex: -1 });
  const show = (/** @type {Child[]} */ ...body) => fill(place, body).focus();
  /** @type {Parameters<typeof open>[1]} */
  const body = (close, closed) => {
    run({ show, close, closed }).catch((error) => show(failure(error), closeButton(close)));
    return fill(place, h("p", { class: "muted" }, meanwhile), closeButton(close));
  };
  open(title, body, look);
}

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} verb
 * @property {string} [look]
 * @property {Child} body
 * @property {(replace: boolean) => Promise<unknown>} act
 * @property {string} [replacing] If the host says that something is in the way, a box with this label is offered.
 * @property {string} [meanwhile] What to say while a slow `act` runs.
 */

/**
 * Asks before acting, and stays open if that fails. Cancel comes first, so a stray Enter agrees to nothing.
 * @param {Question} question
 */
export function ask({ title, verb, look, body, act, replacing, meanwhile }) {
  const replace = input({ type: "checkbox" });
  const conflict = h("div", { class: "stack" });
  const progress = h("div", { "aria-live": "polite" });
  // The tick was for what the form said then.
  function oninput() {
    replace.checked = false;
    fill(conflict);
  }
  open(title, (close, closed) => {
    const cancel = button("Cancel", close);
    async function submit() {
      if (meanwhile) {
        fill(progress, notice("", meanwhile, " It goes on if you close this."));
        cancel.textContent = "Close";
      }
      try {
        await act(replace.checked);
        close();
      } catch (error) {
        if (closed.aborted) return tell(title, failure(error));
        if (!replacing || replace.checked || !hasStatus(error, 409)) throw error;
        fill(conflict, h("div", { role: "alert" }, notice("warn", prose(error.message))), field(replacing, replace));
        replace.focus();
      } finally {
        fill(progress);
        cancel.textContent = "Cancel";
      }
    }
    const fields = h("div", { class: "stack", oninput }, body);
    return form([fields, conflict, progress], { verb, look, beside: cancel, submit });
  });
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** @param {string} message */
export function toast(message) {
  const note = h("div", { class: "toast" }, message);
  document.getElementById("toasts")?.replaceChildren(note);
  setTimeout(() => note.remove(), 4000);
}
