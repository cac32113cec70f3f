// Calls a tool from a form, and shows its result and receipt.

import { get, pluginPath, postForText } from "../api.js";
import { fill, h } from "../dom.js";
import { trials } from "../drafts.js";
import { field } from "../forms.js";
import { href, remember } from "../router.js";
import { card, empty, failure, heading } from "../widgets.js";
import { toolBadges } from "./plugin/tools.js";
import { argumentsForm, copyArguments } from "./try/arguments.js";
import { resultCards } from "./try/result.js";

/**
 * One tool's form and result. `terms` is all that the form was made from.
 * @typedef {ReturnType<typeof argumentsForm> & {terms: string, response: HTMLElement}} Trial
 */

/** @param {string} title @param {string} advice */
const noResult = (title, advice) => card("Result", null, empty("play", title, advice));
const notRun = () => noResult("Nothing has run yet", "Fill in the arguments and run the tool.");

/** @param {ToolInfo & {server: string}} tool @param {Schema} schema @returns {Trial} */
function trialOf(tool, schema) {
  const terms = JSON.stringify([tool, schema]);
  const earlier = trials.get(tool.name);
  if (earlier?.terms === terms) return earlier;
  const response = earlier?.response ?? h("div", { class: "stack" }, notRun());
  const refused = () => fill(response, noResult("No result", "The form says why."));
  const { form, withdrawApproval } = argumentsForm(tool, schema, async (read) => {
    fill(response, noResult("Running…", "The result appears here, even if you look at another page meanwhile."));
    try {
      const result = await postForText("call", { tool: tool.name, arguments: read() });
      fill(response, resultCards(result, tool.server)).scrollIntoView({ block: "nearest" });
    } catch (error) {
      refused();
      throw error;
    }
  });
  form.addEventListener("invalid", refused, { capture: true });
  if (earlier) copyArguments(earlier.form, form);
  return { terms, form, withdrawApproval, response };
}

/** @param {PluginInfo[]} plugins */
function toolPicker(plugins) {
  const options = (/** @type {ToolInfo[]} */ tools) => tools.map(({ name }) => h("option", { value: name }, name));
  const groups = plugins.map(({ name, tools }) => tools.length > 0 && h("optgroup", { label: name }, options(tools)));
  return h("select", { class: "mono" }, groups);
}

/** @param {Visit} visit */
export async function tryPage({ path: [, named] }) {
  /** @type {{plugins: PluginInfo[]}} */
  const { plugins } = await get("plugins");
  const tools = plugins.flatMap(({ name, tools }) => tools.map((tool) => ({ ...tool, server: name })));
  const title = heading("Try a tool", "A real call, made as the user local. It has a receipt like any other.");
  if (!tools.length) {
    const action = h("a", { class: "button primary", href: href(["plugins"]) }, "Go to plugins");
    return [
      title,
      h("section", { class: "card" }, empty("play", "No tools yet", "Add or enable a plugin first.", action)),
    ];
  }
  const picker = toolPicker(plugins);
  const request = h("div", { class: "stack" });
  const response = h("div", { "aria-live": "polite" });

  /** @param {string} name */
  async function choose(name) {
    picker.value = name;
    fill(request);
    fill(response, notRun());
    const tool = tools.find((tool) => tool.name === name);
    /** @type {PluginDetail | undefined} */
    const plugin = tool && (await get(pluginPath(tool.server)));
    const definition = plugin?.definitions.find((definition) => definition.name === name);
    if (!tool || !definition) throw new Error(`There is no tool named ${name}.`);
    if (picker.value !== name) return;
    const trial = trialOf(tool, definition.inputSchema);
    trial.withdrawApproval();
    trials.delete(name);
    trials.set(name, trial);
    fill(request, h("p", { class: "muted" }, toolBadges(tool), " ", tool.description), trial.form);
    fill(response, trial.response);
  }
  const show = (/** @type {string} */ name) => choose(name).catch((error) => fill(request, failure(error)));
  picker.addEventListener("change", () => {
    remember(["try", picker.value], {});
    show(picker.value);
  });
  const latest = [...trials.keys()].findLast((name) => tools.some((tool) => tool.name === name));
  await show(named || latest || (tools.find(({ writes }) => !writes) ?? tools[0]).name);
  const call = card("Call", null, h("div", { class: "padded stack" }, field("Tool", picker), request));
  return [title, h("div", { class: "columns top" }, call, response)];
}
