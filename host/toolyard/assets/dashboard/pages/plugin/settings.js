import { pluginPath, post } from "../../api.js";
import { toast } from "../../dialog.js";
import { h } from "../../dom.js";
import { words } from "../../format.js";
import { editor, field, form, input } from "../../forms.js";
import { changed } from "../../router.js";
import { card } from "../../widgets.js";

/** @param {PluginDetail} plugin */
export function settingsTab({ name, settings }) {
  const config = editor(settings.config, { rows: 8, placeholder: 'greeting = "hello"' });
  // A list that allows nothing differs from no list, so a blank box cannot stand for both.
  const restricts = input({ type: "checkbox", checked: Boolean(settings.tools.allow) });
  const allow = editor(settings.tools.allow?.join("\n") ?? "", { disabled: !restricts.checked, rows: 2 });
  const deny = editor(settings.tools.deny?.join("\n") ?? "", { rows: 2, placeholder: `${name}-delete_*` });
  const source = input({ value: settings.source, class: "mono", placeholder: "The default" });
  restricts.addEventListener("change", () => (allow.disabled = !restricts.checked));

  const read = () => ({
    config: config.value,
    tools: { allow: restricts.checked ? words(allow.value) : undefined, deny: words(deny.value) },
    source: source.value.trim(),
  });
  const before = Object.values(read()).map((value) => JSON.stringify(value));
  async function submit() {
    // Only what was edited is sent, so that defaults are not copied into the file.
    const edited = Object.entries(read()).filter(([, value], index) => JSON.stringify(value) !== before[index]);
    if (!edited.length) return toast("Nothing has changed");
    await post(pluginPath(name, "settings"), Object.fromEntries(edited));
    await changed("Saved");
  }
  const left = [
    field(
      "Config",
      config,
      "TOML that is handed to the plugin. It can read all of it, so keep credentials in secrets.",
    ),
    field(
      "Source",
      source,
      "A path, builtin:NAME or oci://…. The code there gets this plugin's grants, secrets and data.",
    ),
  ];
  const right = [
    field("Denied tools", deny, "Globs of tool names, one a line. No caller gets these."),
    field("Serve only the allowed tools", restricts),
    field("Allowed tools", allow, "Globs, one a line. Denied tools stay denied."),
  ];
  const fields = h(
    "div",
    { class: "columns" },
    [left, right].map((side) => h("div", { class: "stack" }, side)),
  );
  return card(
    "Settings",
    "saved to toolyard.toml",
    h("div", { class: "padded" }, form(fields, { verb: "Save", submit })),
  );
}
