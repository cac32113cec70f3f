import { hasStatus, pluginPath, post } from "../../api.js";
import { toast } from "../../dialog.js";
import { h } from "../../dom.js";
import { settingDrafts } from "../../drafts.js";
import { words } from "../../format.js";
import { editor, field, form, input, preview } from "../../forms.js";
import { changed, redraw } from "../../router.js";
import { button, card, warnings } from "../../widgets.js";
import { keepEdits } from "./setting.js";

/** @typedef {{fields: Child, read: () => unknown}} Setting */

/** @param {PluginDetail} plugin @returns {Setting} */
function configSetting(plugin) {
  const control = editor(plugin.settings.config, { rows: 8, placeholder: 'greeting = "hello"' });
  const hint = "TOML that is handed to the plugin. It can read all of it, so keep credentials in secrets.";
  const conflict = keepEdits(plugin, "config", [control], plugin.settings.config);
  return { fields: [field("Config", control, hint), conflict], read: () => control.value };
}

/** @param {PluginDetail} plugin @returns {Setting} */
function sourceSetting(plugin) {
  const control = input({ value: plugin.settings.source, class: "mono", placeholder: "The default" });
  const hint = "A path, builtin:NAME or oci://…. The code there gets this plugin's grants, secrets and data.";
  const conflict = keepEdits(plugin, "source", [control], control.value);
  return { fields: [field("Source", control, hint), conflict], read: () => control.value.trim() };
}

/** @param {PluginDetail} plugin @returns {Setting} */
function toolsSetting(plugin) {
  const { name, settings } = plugin;
  // A list that allows nothing differs from no list, so a blank box cannot stand for both.
  const restricts = input({ type: "checkbox", checked: Boolean(settings.tools.allow) });
  const allow = editor(settings.tools.allow?.join("\n") ?? "", { rows: 2 });
  const deny = editor(settings.tools.deny?.join("\n") ?? "", { rows: 2, placeholder: `${name}-delete_*` });
  const read = () => ({ allow: restricts.checked ? words(allow.value) : undefined, deny: words(deny.value) });
  const inFile = Object.entries(read()).flatMap(([rule, globs]) => (globs ? `${rule} = ${JSON.stringify(globs)}` : []));
  const controls = [restricts, allow, deny];
  const conflict = keepEdits(plugin, "tools", controls, inFile.join("\n"));
  allow.disabled = !restricts.checked;
  restricts.addEventListener("input", () => (allow.disabled = !restricts.checked));
  const check = async () => warnings((await post(pluginPath(name, "check-filter"), read())).warnings);
  const fields = [
    field("Denied tools", deny, "Globs of tool names, one a line. No caller gets these."),
    field("Serve only the allowed tools", restricts),
    field("Allowed tools", allow, "Globs, one a line. Denied tools stay denied."),
    preview("Rules that match nothing", controls, check),
    conflict,
  ];
  return { fields, read };
}

/** @param {PluginDetail} plugin */
export function settingsTab(plugin) {
  const drafts = settingDrafts(plugin.name);
  const settings = { config: configSetting(plugin), source: sourceSetting(plugin), tools: toolsSetting(plugin) };

  async function submit() {
    // Only what was edited is sent, so that defaults are not copied into the file.
    const edited = [...drafts];
    if (!edited.length) return toast("Nothing has changed");
    const values = Object.fromEntries(edited.map(([setting]) => [setting, settings[setting].read()]));
    const begunAt = Object.fromEntries(edited.map(([setting, { revision }]) => [setting, revision]));
    try {
      const revisions = { ...plugin.settings.revisions, ...begunAt };
      await post(pluginPath(plugin.name, "settings"), { ...values, revisions });
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
      toast("Nothing was saved, since the file has changed");
      return redraw();
    }
    for (const [setting, draft] of edited) if (drafts.get(setting) === draft) drafts.delete(setting);
    await changed("Saved");
  }
  const discard = button("Discard changes", () => {
    drafts.clear();
    redraw();
  });
  const oninput = () => (discard.hidden = !drafts.size);
  oninput();
  const sides = [[settings.config.fields, settings.source.fields], settings.tools.fields];
  const fields = h(
    "div",
    { class: "columns", oninput },
    sides.map((side) => h("div", { class: "stack" }, side)),
  );
  const body = h("div", { class: "padded" }, form(fields, { verb: "Save", beside: discard, submit }));
  return card("Settings", "saved to toolyard.toml", body);
}
