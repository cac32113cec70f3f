// A tool's arguments, as fields or as JSON, and its approval.

import { h } from "../../dom.js";
import { indented, isJson } from "../../format.js";
import { editor, field, form, input } from "../../forms.js";
import { schemaForm } from "../../schema-form.js";
import { notice } from "../../widgets.js";

/** Adds `approved` to the text, unless it has that already or is no object. @param {string} json */
function approved(json) {
  const value = isJson(json) && JSON.parse(json);
  if (!value || !json.trim().startsWith("{") || "approved" in value) return json;
  return `${json.trim().slice(0, -1)}${Object.keys(value).length ? "," : ""}"approved":true}`;
}

/** @param {ToolInfo} tool @param {HTMLInputElement} tick */
function approvalPart({ approver }, tick) {
  if (approver === "operator") return notice("", "The call waits until you approve it, at the top of the page.");
  if (approver === "person") return notice("warn", "Only a person who is asked by an MCP client can approve this.");
  return field("I approve this call", tick, "This tool does not run without approval. A tick is good for one call.");
}

/**
 * Carries what was typed over to a new form, as when the tool's schema has changed.
 * @param {HTMLElement} from
 * @param {HTMLElement} to
 */
export function copyArguments(from, to) {
  /** @type {(form: HTMLElement) => HTMLInputElement[]} */
  const controls = (form) => Array.from(form.querySelectorAll("[data-path]"));
  const earlier = new Map(controls(from).map((control) => [control.dataset.path, control]));
  for (const control of controls(to)) {
    const { value = "", checked = false } = earlier.get(control.dataset.path) ?? {};
    Object.assign(control, { value, checked }).dispatchEvent(new Event("input"));
  }
}

/**
 * @param {ToolInfo} tool
 * @param {Schema} schema
 * @param {(read: () => string) => Promise<unknown>} call `read` throws if the arguments cannot be sent.
 */
export function argumentsForm(tool, schema, call) {
  const { element, read } = schemaForm(schema, tool.needs_approval ? ["approved"] : []);
  const fields = h("fieldset", { class: "stack bare" }, element);
  const json = editor("{}", { rows: 8, hidden: true, "aria-label": "Arguments as JSON", "data-path": "json" });
  const isRaw = input({ type: "checkbox", "data-path": "is-raw" });
  const tick = input({ type: "checkbox" });
  // The JSON is made from the fields only if they are the newer, so that looking at them loses no edit.
  let fieldsAreNewer = true;
  fields.addEventListener("input", () => (fieldsAreNewer = true));
  json.addEventListener("input", () => (fieldsAreNewer = json.value === "{}"));
  isRaw.addEventListener("input", () => {
    fields.hidden = fields.disabled = isRaw.checked;
    json.hidden = !isRaw.checked;
    if (!isRaw.checked || !fieldsAreNewer) return;
    try {
      json.value = indented(read());
    } catch {
      json.value = "{}";
    }
  });

  const withdrawApproval = () => (tick.checked = false);
  function take() {
    const text = isRaw.checked ? json.value : read();
    const sent = tick.checked ? approved(text) : text;
    withdrawApproval();
    return sent;
  }
  const body = [fields, json, tool.needs_approval && approvalPart(tool, tick)];
  const beside = field("Edit as JSON", isRaw);
  return { form: form(body, { verb: "Run", beside, submit: () => call(take) }), withdrawApproval };
}
