// Dialogs and toasts.

import { h, newId } from "./dom.js";
import { form } from "./forms.js";
import { button } from "./widgets.js";

/** @param {string} title @param {(close: () => void) => Child} body */
function open(title, body) {
  const id = newId();
  const dialog = h("dialog", { "aria-labelledby": id });
  dialog.addEventListener("close", () => dialog.remove());
  dialog.append(
    h(
      "div",
      { class: "stack" },
      h("h2", { id }, title),
      body(() => dialog.close()),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} title @param {...Child} body */
export function tell(title, ...body) {
  open(title, (close) => [body, h("div", { class: "actions" }, button("Close", close))]);
}

/**
 * Asks before acting, and stays open if that fails. Cancel comes first, so a stray Enter agrees to nothing.
 * @param {{title: string, verb: string, look?: string, body: Child, act: () => Promise<unknown>}} question
 */
export function ask({ title, verb, look, body, act }) {
  open(title, (close) => form(body, { verb, look, beside: button("Cancel", close), submit: () => act().then(close) }));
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
