// Makes fields from a tool's input schema. They give JSON as text, so a large integer arrives as it was typed.

import { h } from "./dom.js";
import { isJson } from "./format.js";
import { editor, field, input, select } from "./forms.js";

const MAX_DEPTH = 3;
const NUMBER = String.raw`-?(0|[1-9]\d*)(\.\d+)?([eE][+\-]?\d+)?`;
const INTEGER = String.raw`-?(0|[1-9]\d*)`;

/** @typedef {{element: Child, read: () => string | undefined}} Part `read` gives nothing for a part left blank. */

/** The types that a value may have, other than null. @param {Schema} schema @returns {string[]} */
function typesOf(schema) {
  const types = schema.type ? [schema.type].flat() : (schema.anyOf ?? []).flatMap(typesOf);
  return [...new Set(types)].filter((type) => type !== "null");
}

/** @param {unknown[]} values @param {boolean} required */
function choice(values, required) {
  /** @type {[string, string][]} */
  const options = values.map((value) => [
    JSON.stringify(value),
    typeof value === "string" ? value : JSON.stringify(value),
  ]);
  return select([["", required ? "Choose…" : "Not given"], ...options], "", { required });
}

/**
 * @param {string} name @param {Schema} schema @param {boolean} required
 * @returns {[control: HTMLElement & {value: string}, encode?: (text: string) => string]}
 */
function controlFor(name, schema, required) {
  const types = typesOf(schema);
  const placeholder = schema.default === undefined ? null : JSON.stringify(schema.default);
  if (schema.enum) return [choice(schema.enum, required)];
  switch (types.join()) {
    case "boolean":
      return [choice([true, false], required)];
    case "integer":
      return [input({ required, placeholder, pattern: INTEGER, title: "A whole number" })];
    case "number":
      return [input({ required, placeholder, pattern: NUMBER, title: "A number" })];
    case "string":
      return [editor("", { rows: 1, placeholder }), JSON.stringify];
  }
  const example = { array: '["a", "b"]', object: '{"name": "value"}' }[types.join()];
  const takesText = !types.length || types.includes("string");
  const control = editor("", {
    required,
    rows: 1,
    placeholder: placeholder ?? example ?? `JSON${takesText ? " or text" : ""}`,
  });
  return [
    control,
    (text) => {
      if (isJson(text)) return text;
      if (takesText) return JSON.stringify(text);
      control.focus();
      throw new Error(`\`${name}\` must be JSON.`);
    },
  ];
}

/**
 * @param {string} name
 * @param {Schema} schema
 * @param {boolean} required
 * @param {boolean} isEnforced
 * @param {number} depth
 * @returns {Part}
 */
function member(name, schema, required, isEnforced, depth) {
  const kind = [typesOf(schema).join(" | "), required && "required"].filter(Boolean).join(", ");
  const label = [h("span", { class: "mono" }, name), " ", h("small", {}, kind)];
  const mustBeGiven = required && isEnforced;
  if (typesOf(schema).join() === "object" && Object.keys(schema.properties ?? {}).length && depth < MAX_DEPTH) {
    const { element, read } = members(schema, mustBeGiven, depth + 1);
    const hint = schema.description && h("p", { class: "hint" }, schema.description);
    return { element: h("fieldset", { class: "stack" }, h("legend", {}, label), hint, element), read };
  }
  const [control, encode = String] = controlFor(name, schema, mustBeGiven);
  const read = () => (control.value || mustBeGiven ? encode(control.value) : undefined);
  return { element: field(label, control, schema.description), read };
}

/** @param {Schema} schema @param {boolean} mustBeGiven @param {number} depth @returns {Part} */
function members(schema, mustBeGiven, depth) {
  const parts = Object.entries(schema.properties ?? {}).map(([name, property]) => {
    const required = Array.isArray(schema.required) && schema.required.includes(name);
    return { name, ...member(name, property, required, mustBeGiven, depth) };
  });
  function read() {
    const given = parts.flatMap(({ name, read }) => {
      const json = read();
      return json === undefined ? [] : `${JSON.stringify(name)}:${json}`;
    });
    return given.length || mustBeGiven ? `{${given.join()}}` : undefined;
  }
  return { element: parts.map((part) => part.element), read };
}

/** @param {Schema} schema @param {boolean} needsApproval @returns {{element: Child, read: () => string}} */
export function schemaForm(schema, needsApproval) {
  const properties = Object.entries(schema.properties ?? {}).filter(([name]) => !needsApproval || name !== "approved");
  const { element, read } = members({ ...schema, properties: Object.fromEntries(properties) }, true, 0);
  const approval = input({ type: "checkbox" });
  return {
    element: [
      properties.length ? element : h("p", { class: "muted" }, "This tool names no arguments."),
      needsApproval && field("I approve this call", approval, "This tool does not run without approval."),
    ],
    read() {
      const json = read() ?? "{}";
      return approval.checked ? `${json.slice(0, -1)}${json === "{}" ? "" : ","}"approved":true}` : json;
    },
  };
}
