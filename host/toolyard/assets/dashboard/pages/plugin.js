import { get, pluginPath, post } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { lacking } from "../grants.js";
import { changed, href, redrawOnChange } from "../router.js";
import { badge, button, heading, notice, prose, tabs } from "../widgets.js";
import { accessTab } from "./plugin/access.js";
import { settingsTab } from "./plugin/settings.js";
import { toolsTab } from "./plugin/tools.js";

/** @type {[path: string, title: string, tab: (plugin: PluginDetail) => Child][]} */
const TABS = [
  ["tools", "Tools", toolsTab],
  ["access", "Access", accessTab],
  ["settings", "Settings", settingsTab],
];

/** @param {PluginInfo} plugin */
function switchButton({ name, state }) {
  const enabled = state === "disabled";
  const verb = enabled ? "Enable" : "Disable";
  const effect = enabled ? "Clients get its tools again." : "Clients lose its tools. It keeps its grants and data.";
  const act = () => post(pluginPath(name, "settings"), { enabled }).then(() => changed(`${verb}d ${name}`));
  return button(
    verb,
    () => ask({ title: `${verb} ${name}?`, verb, body: h("p", {}, effect), act }),
    enabled ? "primary" : "",
  );
}

/** @param {Visit} visit */
export async function pluginPage({ path: [, name, tabPath], signal }) {
  /** @type {PluginDetail} */
  const plugin = await get(pluginPath(name));
  const current = TABS.find(([path]) => path === tabPath) ?? TABS[0];
  // Drawing the settings again would lose what is being typed.
  if (current[0] !== "settings") redrawOnChange(signal, pluginPath(name), plugin);
  const review = h("a", { href: href(["plugins", name, "access"]) }, "Review its access");
  return [
    heading(
      [plugin.title ?? name, " ", badge(plugin.state)],
      plugin.description,
      h("a", { class: "button", href: href(["receipts"], { server: name }) }, "Receipts"),
      h("a", { class: "button", href: href(["logs"], { server: name }) }, "Logs"),
      switchButton(plugin),
    ),
    plugin.problem && notice("bad", prose(plugin.problem)),
    plugin.warnings.map((warning) => notice("warn", prose(warning))),
    tabs(
      "Plugin",
      TABS.map((tab) => [tab[1], href(["plugins", name, tab[0]]), tab === current]),
    ),
    current === TABS[0] &&
      lacking(plugin) > 0 &&
      notice("warn", `${name} wants something that it does not have. `, review),
    current[2](plugin),
  ];
}
