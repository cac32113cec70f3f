// One setting of a plugin, as it is edited: what is typed is kept, and checked against the file as that changes.

import { fill, h } from "../../dom.js";
import { settingDrafts } from "../../drafts.js";
import { keepingFocus } from "../../focus.js";
import { redraw } from "../../router.js";
import { button, listing, notice } from "../../widgets.js";

/** @typedef {HTMLInputElement | HTMLTextAreaElement} Control */

/** @param {Control} control @returns {control is HTMLInputElement} */
const isCheckbox = (control) => control.type === "checkbox";

/**
 * Puts any earlier edit back into the controls, which must hold what the file has, and keeps each new one.
 * @param {PluginDetail} plugin
 * @param {SettingName} setting
 * @param {Control[]} controls
 * @param {string} inFile What the file has, in words
 * @returns {HTMLElement} A place that says so if the file has changed since the edit began
 */
export function keepEdits(plugin, setting, controls, inFile) {
  const drafts = settingDrafts(plugin.name);
  const revision = plugin.settings.revisions[setting];
  const read = () => controls.map((control) => (isCheckbox(control) ? control.checked : control.value));
  const saved = JSON.stringify(read());
  const conflict = h("div", { role: "alert" });

  /** @param {string} since The revision that the edit is of */
  function keep(since = drafts.get(setting)?.revision ?? revision) {
    const typed = read();
    if (JSON.stringify(typed) === saved) drafts.delete(setting);
    else drafts.set(setting, { typed, revision: since });
    if (!drafts.has(setting) || since === revision) keepingFocus(() => fill(conflict));
  }
  function discard() {
    drafts.delete(setting);
    redraw();
  }

  const draft = drafts.get(setting);
  for (const [index, control] of controls.entries()) {
    if (draft) Object.assign(control, { [isCheckbox(control) ? "checked" : "value"]: draft.typed[index] });
    control.addEventListener("input", () => keep());
  }
  if (draft && draft.revision !== revision) {
    const choices = [button("Keep mine", () => keep(revision), "small"), button("Take the file's", discard, "small")];
    const words = h("b", {}, "This has changed in toolyard.toml since you began. It now has:");
    const current = listing(inFile || "Nothing", "In the file");
    fill(conflict, notice("warn", words, current, h("div", { class: "actions" }, choices)));
  }
  if (draft) keep();
  return conflict;
}
