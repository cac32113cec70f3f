import { get } from "../api.js";
import { h } from "../dom.js";
import { compact, plural } from "../format.js";
import { icon } from "../icons.js";
import { href, redrawOnChange } from "../router.js";
import { chooseFile } from "../upload.js";
import { badge, brokenConfig, button, heading, warnings } from "../widgets.js";
import { askToInstall } from "./plugins/installing.js";

/** @param {PluginInfo} plugin */
function tile(plugin) {
  const { name, title, state, problem, description, tools, source, runtime, tokens, warnings, lacking } = plugin;
  const summary = [
    title && name,
    runtime === "component" ? source.startsWith("builtin:") && "bundled" : runtime,
    state === "running" && plural(tools.length, "tool"),
    !plugin.listed && "unlisted",
    tokens > 0 && `about ${compact(tokens)} tokens`,
  ];
  return h(
    "a",
    { class: "card plugin", href: href(["plugins", name]) },
    h("header", {}, h("h2", {}, title ?? name), badge(state)),
    h("p", { class: `clamp ${problem ? "text-bad" : "muted"}` }, problem ?? description),
    h(
      "footer",
      {},
      h("span", {}, summary.filter(Boolean).join(" · ")),
      warnings.length > 0 && badge(plural(warnings.length, "warning"), "warn"),
      lacking.length > 0 && badge("wants access", "warn"),
    ),
  );
}

/** @param {Visit} visit */
export async function pluginsPage({ signal }) {
  /** @type {{plugins: PluginInfo[], config_problem: string | null, warnings: string[]}} */
  const answer = await get("plugins");
  redrawOnChange(signal, "plugins", answer);
  const dropZone = h(
    "button",
    { type: "button", class: "drop-zone", onclick: chooseFile },
    icon("upload"),
    h("b", {}, "Drop a .wasm file anywhere"),
    "or choose one",
  );
  return [
    heading(
      "Plugins",
      "Each runs in a sandbox, and reaches only what you grant.",
      button("Add a file", chooseFile, "", icon("upload")),
      button("Install a plugin", askToInstall, "primary", icon("plus")),
    ),
    brokenConfig(answer.config_problem),
    warnings(answer.warnings),
    h("div", { class: "gallery" }, answer.plugins.map(tile), dropZone),
  ];
}
