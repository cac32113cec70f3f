import { get, pluginPath, post } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { settingDrafts } from "../drafts.js";
import { changed, href, redrawOnChange } from "../router.js";
import { badge, brokenConfig, button, heading, notice, prose, split, tabs, warnings } from "../widgets.js";
import { accessTab } from "./plugin/access.js";
import { askToRemove } from "./plugin/removing.js";
import { settingsTab } from "./plugin/settings.js";
import { signIn } from "./plugin/sign-in.js";
import { toolsTab } from "./plugin/tools.js";

/** @type {[path: string, title: string, tab: (plugin: PluginDetail, visit: Visit) => Child][]} */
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

/** What needs the operator, and is not on this tab. @param {PluginDetail} plugin @param {string} tab */
function reminders(plugin, tab) {
  const { name, sign_in, held, lacking } = plugin;
  /** @type {(where: string, words: string, action: string) => Child} */
  const on = (where, words, action) =>
    tab !== where && notice("warn", words, " ", h("a", { href: href(["plugins", name, where]) }, action));
  const needsSignIn = sign_in?.is_configured && !sign_in.is_signed_in;
  const action = button("Sign in…", () => signIn(plugin), "small primary");
  return [
    needsSignIn && tab === "tools" && notice("warn", split(`You are not signed in to ${name}.`, action)),
    held && on("tools", "Some of its tools are held.", "See how they differ"),
    lacking.length > 0 && tab === "tools" && on("access", `${name} wants what it does not have.`, "Review its access"),
    settingDrafts(name).size > 0 && on("settings", "Your changes to its settings are not saved.", "Go back to them"),
  ];
}

/** @param {Visit} visit */
export async function pluginPage(visit) {
  const [, name, tabPath] = visit.path;
  /** @type {PluginDetail} */
  const plugin = await get(pluginPath(name));
  const current = TABS.find(([path]) => path === tabPath) ?? TABS[0];
  // Drawing the settings again would move the caret of someone who is typing.
  if (current[0] !== "settings") redrawOnChange(visit.signal, pluginPath(name), plugin);
  return [
    heading(
      [plugin.title ?? name, " ", badge(plugin.state), !plugin.listed && [" ", badge("unlisted")]],
      plugin.description,
      h("a", { class: "button", href: href(["receipts"], { server: name }) }, "Receipts"),
      h("a", { class: "button", href: href(["logs"], { server: name }) }, "Logs"),
      switchButton(plugin),
      plugin.can_remove && button("Remove", () => askToRemove(plugin)),
    ),
    brokenConfig(plugin.config_problem),
    plugin.problem && notice("bad", prose(plugin.problem)),
    warnings(plugin.warnings),
    tabs(
      "Plugin",
      TABS.map((tab) => [tab[1], href(["plugins", name, tab[0]]), tab === current]),
    ),
    reminders(plugin, current[0]),
    current[2](plugin, visit),
  ];
}
