import { fill, h } from "../../dom.js";
import { searchFilter } from "../../feed.js";
import { count } from "../../format.js";
import { href, remember } from "../../router.js";
import { badge, button, card, empty, facts } from "../../widgets.js";
import { checkForUpdate, heldCard } from "./updates.js";

const SHOWN_AT_FIRST = 50;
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

/**
 * A long list has a search, and shows only its start until it is asked for all.
 * @param {PluginInfo} plugin
 * @param {Visit} visit
 */
function searchableList({ tools }, { path, query }) {
  const search = searchFilter("Search its tools", query.get("q"));
  const [list, end] = [h("ul", { class: "rows" }), h("div", { class: "feed-end" })];
  /** @param {number} most */
  function draw(most) {
    const sought = search.value.toLowerCase().split(/\s+/);
    const found = tools.filter(({ name, description }) => {
      const text = `${name} ${description}`.toLowerCase();
      return sought.every((word) => text.includes(word));
    });
    const showAll = () => {
      draw(found.length);
      list.children[most].querySelector("a")?.focus();
    };
    fill(list, found.slice(0, most).map(toolRow));
    fill(
      end,
      found.length > most && button(`Show all ${count(found.length)}`, showAll),
      found.length === 0 && empty("lines", "Nothing matches", "Try fewer words."),
    );
  }
  search.addEventListener("input", () => {
    remember(path, { q: search.value });
    draw(SHOWN_AT_FIRST);
  });
  draw(SHOWN_AT_FIRST);
  return [h("div", { class: "toolbar", role: "search" }, search), list, end];
}

/** @param {PluginInfo} plugin @param {Visit} visit */
function toolList(plugin, visit) {
  const { tools, state } = plugin;
  if (tools.length > SHOWN_AT_FIRST) return searchableList(plugin, visit);
  return tools.length ? h("ul", { class: "rows" }, tools.map(toolRow)) : empty("plugin", "No tools", WHY_NONE[state]);
}

/** @param {PluginDetail} plugin @param {Visit} visit */
export function toolsTab(plugin, visit) {
  const { name, tools, tokens, version, source, digest, limits, has_routes, prompts, resources } = plugin;
  const lines = (/** @type {string[]} */ items) =>
    items.length > 0 && items.map((item) => h("div", { class: "mono" }, item));
  const about = facts({
    Name: name,
    Version: version,
    Source: lines([source]),
    Runtime: plugin.runtime,
    Digest: digest && lines([digest]),
    Limits: `${limits.time} and ${limits.memory} for each call`,
    Listed: !plugin.listed && "No. Clients can call its tools, and a model finds them through the toolbox.",
    Cost: tokens > 0 && `About ${count(tokens)} tokens in each conversation`,
    Routes: has_routes && lines([`/plugins/${name}/`]),
    Prompts: lines(prompts),
    Resources: lines(resources),
  });
  const toolsCard = card("Tools", tools.length > 0 && count(tools.length), toolList(plugin, visit));
  const update = plugin.can_update && button("Check for an update", () => checkForUpdate(plugin), "small");
  const aboutCard = card("About", update, h("div", { class: "padded" }, about));
  return [heldCard(plugin), h("div", { class: "columns uneven" }, toolsCard, aboutCard)];
}
