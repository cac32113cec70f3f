import { get } from "../api.js";
import { h } from "../dom.js";
import { plural } from "../format.js";
import { lacking } from "../grants.js";
import { icon } from "../icons.js";
import { href, redrawOnChange } from "../router.js";
import { chooseFile } from "../upload.js";
import { badge, button, heading } from "../widgets.js";

/** @param {PluginInfo} plugin */
function tile(plugin) {
  const { name, title, state, problem, description, tools, source, warnings } = plugin;
  const lacks = lacking(plugin);
  const summary = [
    title && name,
    source.startsWith("builtin:") && "bundled",
    state === "running" && plural(tools.length, "tool"),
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
      lacks > 0 && badge("wants access", "warn"),
    ),
  );
}

/** @param {Visit} visit */
export async function pluginsPage({ signal }) {
  /** @type {{plugins: PluginInfo[]}} */
  const { plugins } = await get("plugins");
  redrawOnChange(signal, "plugins", { plugins });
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
      button("Add a plugin", chooseFile, "primary", icon("plus")),
    ),
    h("div", { class: "gallery" }, plugins.map(tile), dropZone),
  ];
}
