import { h } from "../../dom.js";
import { count } from "../../format.js";
import { href } from "../../router.js";
import { badge, button, card, empty, facts } from "../../widgets.js";
import { checkForUpdate, heldCard } from "./updates.js";

const WHY_NONE = {
  running: "It lists none, or its tool filters hide them all.",
  loading: "It is still loading.",
  disabled: "Enable it to serve its tools.",
  failed: "It did not load. Fix the problem above, or drop a new build on this page.",
};

/** @param {ToolInfo} tool */
export function toolBadges({ writes, needs_approval }) {
  return [badge(writes ? "write" : "read"), " ", needs_approval && badge("needs approval")];
}

/** @param {ToolInfo} tool */
function toolRow(tool) {
  const title = h("p", {}, h("b", { class: "mono" }, tool.name), " ", toolBadges(tool));
  return h(
    "li",
    {},
    h("div", {}, title, h("p", { class: "muted" }, tool.description)),
    h("a", { class: "button small", href: href(["try", tool.name]), "aria-label": `Try ${tool.name}` }, "Try"),
  );
}

/** @param {PluginDetail} plugin */
export function toolsTab(plugin) {
  const { name, state, tools, tokens, version, source, digest, limits, has_routes, prompts, resources } = plugin;
  const lines = (/** @type {string[]} */ items) =>
    items.length > 0 && items.map((item) => h("div", { class: "mono" }, item));
  const about = facts({
    Name: name,
    Version: version,
    Source: lines([source]),
    Runtime: plugin.runtime,
    Digest: digest && lines([digest]),
    Limits: `${limits.time} and ${limits.memory} for each call`,
    Cost: tokens > 0 && `About ${count(tokens)} tokens in each conversation`,
    Routes: has_routes && lines([`/plugins/${name}/`]),
    Prompts: lines(prompts),
    Resources: lines(resources),
  });
  const list = tools.length
    ? h("ul", { class: "rows" }, tools.map(toolRow))
    : empty("plugin", "No tools", WHY_NONE[state]);
  const update = plugin.can_update && button("Check for an update", () => checkForUpdate(plugin), "small");
  const aboutCard = card("About", update, h("div", { class: "padded" }, about));
  return [heldCard(plugin), h("div", { class: "columns uneven" }, card("Tools", tools.length || null, list), aboutCard)];
}
