// What has been typed and not yet saved or sent. It outlasts a change of page, and is never written to disk.

/**
 * Edits to each plugin's settings. `revision` is that of the setting when the edit began.
 * @type {Map<string, Map<SettingName, {typed: (string | boolean)[], revision: string}>>}
 */
const settings = new Map();

/** Each tool's form and last result, the latest last. @type {Map<string, import("./pages/try.js").Trial>} */
export const trials = new Map();

/** @param {string} plugin */
export function settingDrafts(plugin) {
  const drafts = settings.get(plugin) ?? new Map();
  settings.set(plugin, drafts);
  return /** @type {NonNullable<ReturnType<typeof settings.get>>} */ (drafts);
}

export function forgetDrafts() {
  settings.clear();
  trials.clear();
}

addEventListener("beforeunload", (event) => {
  if ([...settings.values()].some((drafts) => drafts.size)) event.preventDefault();
});
