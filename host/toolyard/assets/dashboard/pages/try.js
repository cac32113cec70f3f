// Calls a tool from a form, and shows its result and receipt.

import { get, pluginPath, post } from "../api.js";
import { fill, h } from "../dom.js";
import { indented, isJson } from "../format.js";
import { editor, field, form, input } from "../forms.js";
import { href, remember } from "../router.js";
import { schemaForm } from "../schema-form.js";
import { badge, card, effectsBadge, empty, facts, failure, heading, listing, notice, prose, time } from "../widgets.js";
import { toolBadges } from "./plugin/tools.js";

/** @param {NonNullable<ToolResult["content"]>[number]} block */
function contentBlock(block) {
  const { type, text, data, mimeType = "" } = block;
  if (type === "text" && typeof text === "string") return listing(isJson(text) ? indented(text) : text, "Text");
  if (type === "image" && /^image\/(png|jpeg|gif|webp)$/.test(mimeType)) {
    return h("img", { src: `data:${mimeType};base64,${data}`, alt: "The image that the tool returned" });
  }
  return listing(JSON.stringify(block, null, 2), "Content");
}

/** The host's `{"error":{"code","message"}}`, if the result is one. @param {ToolResult} result */
function errorOf({ isError, content }) {
  const text = content?.[0]?.text ?? "";
  const error = isError && isJson(text) && JSON.parse(text)?.error;
  return typeof error?.code === "string" && typeof error.message === "string" ? error : null;
}

/** @param {ToolResult} result @param {string} server */
function resultCards(result, server) {
  const error = errorOf(result);
  const review =
    error?.code === "PERMISSION_DENIED" && h("a", { href: href(["plugins", server, "access"]) }, "Review its access");
  const body = error
    ? notice("bad", h("b", {}, error.code), h("p", {}, prose(error.message)), review)
    : result.content?.map(contentBlock);
  const whole = h(
    "details",
    {},
    h("summary", {}, "The whole result"),
    listing(JSON.stringify(result, null, 2), "The whole result"),
  );
  const receipt = result._meta?.["toolyard/receipt"];
  return [
    card("Result", badge(result.isError ? "error" : "ok"), h("div", { class: "padded stack" }, body, whole)),
    receipt &&
      card(
        "Receipt",
        h("a", { href: href(["receipts"], { q: receipt.request_id }) }, "Find it in the journal"),
        h(
          "div",
          { class: "padded" },
          facts({
            Request: h("span", { class: "mono" }, receipt.request_id),
            Action: receipt.action,
            Effects: effectsBadge(receipt),
            Caller: receipt.caller,
            At: time(receipt.at),
            Digest: h("span", { class: "mono" }, receipt.digest),
          }),
        ),
      ),
  ];
}

/** @param {PluginInfo["tools"][number]} tool @param {Schema} schema @param {(json: string) => Promise<unknown>} call */
function argumentsForm(tool, schema, call) {
  const { element, read } = schemaForm(schema, tool.needs_approval);
  const fields = h("fieldset", { class: "stack bare" }, element);
  const json = editor("{}", { rows: 8, hidden: true, "aria-label": "Arguments as JSON" });
  const isRaw = input({ type: "checkbox" });
  isRaw.addEventListener("change", () => {
    fields.hidden = fields.disabled = isRaw.checked;
    json.hidden = !isRaw.checked;
    try {
      json.value = indented(read());
    } catch {
      json.value = "{}";
    }
  });
  const submit = async () => call(isRaw.checked ? json.value : read());
  return form([fields, json], { verb: "Run", beside: field("Edit as JSON", isRaw), submit });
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
  const groups = plugins
    .filter(({ tools }) => tools.length)
    .map(({ name, tools }) =>
      h(
        "optgroup",
        { label: name },
        tools.map(({ name }) => h("option", { value: name }, name)),
      ),
    );
  const picker = h("select", { class: "mono" }, groups);
  const request = h("div", { class: "stack" });
  const response = h("div", { class: "stack", "aria-live": "polite" });

  /** @param {string} name */
  async function choose(name) {
    picker.value = name;
    fill(request);
    fill(
      response,
      card("Result", null, empty("play", "Nothing has run yet", "Fill in the arguments and run the tool.")),
    );
    const tool = tools.find((tool) => tool.name === name);
    /** @type {PluginDetail | undefined} */
    const plugin = tool && (await get(pluginPath(tool.server)));
    const definition = plugin?.definitions.find((definition) => definition.name === name);
    if (!tool || !definition) throw new Error(`There is no tool named ${name}.`);
    if (picker.value !== name) return;
    /** @param {string} json */
    async function call(json) {
      const result = await post("call", { tool: name, arguments: json });
      if (picker.value === name)
        fill(response, resultCards(result, plugin?.name ?? "")).scrollIntoView({ block: "nearest" });
    }
    const about = h("p", { class: "muted" }, toolBadges(tool), " ", tool.description);
    fill(request, about, argumentsForm(tool, definition.inputSchema, call));
  }
  const show = (/** @type {string} */ name) => choose(name).catch((error) => fill(request, failure(error)));
  picker.addEventListener("change", () => {
    remember(["try", picker.value], {});
    show(picker.value);
  });
  await show(named || (tools.find(({ writes }) => !writes) ?? tools[0]).name);
  return [
    title,
    h(
      "div",
      { class: "columns top" },
      card("Call", null, h("div", { class: "padded stack" }, field("Tool", picker), request)),
      response,
    ),
  ];
}
