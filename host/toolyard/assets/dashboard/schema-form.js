// Makes fields from a tool's input schema. They give JSON as text, so a large integer arrives as it was typed.

import { fill, h } from "./dom.js";
import { isJson } from "./format.js";
import { editor, field, input, select } from "./forms.js";
import { resolved, typeOf, typesOf } from "./schema-types.js";

const MAX_DEPTH = 3;
const NUMBER = String.raw`-?(0|[1-9]\d*)(\.\d+)?([eE][+\-]?\d+)?`;
const INTEGER = String.raw`-?(0|[1-9]\d*)`;

/** @typedef {{element: Child, read: () => string | undefined}} Part `read` gives nothing for a part left blank. */
/** @typedef {{root: Schema, path: string[], mustBeGiven: boolean}} Place */
/** @typedef {{control: HTMLElement & {value: string}, encode?: (text: string) => string, remark?: Child}} Entry */

/** @param {string[]} types */
const withoutNull = (types) => types.filter((type) => type !== "null");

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
 * What is typed is text, unless it is JSON of a type that is allowed. A remark shows which it is.
 * @param {HTMLTextAreaElement} control
 * @param {string[]} types
 * @returns {Entry}
 */
function textOrJson(control, types) {
  /** @param {string} text */
  function encode(text) {
    const type = isJson(text) && typeOf(JSON.parse(text));
    const fits = type && (!types.length || types.includes(type) || (type === "integer" && types.includes("number")));
    return fits ? text : JSON.stringify(text);
  }
  const remark = h("p", { class: "hint clamp" });
  control.addEventListener("input", () => {
    fill(remark, control.value && ["Sent as ", h("code", {}, encode(control.value))]);
  });
  return { control, encode, remark };
}

/** @param {string} name @param {Schema} schema @param {string[]} types @param {boolean} required @returns {Entry} */
function entryFor(name, schema, types, required) {
  const kind = withoutNull(types).join();
  const placeholder = schema.default === undefined ? null : JSON.stringify(schema.default);
  if (schema.enum) return { control: choice(schema.enum, required) };
  switch (kind) {
    case "boolean":
      return { control: choice([true, false], required) };
    case "integer":
      return { control: input({ required, placeholder, pattern: INTEGER, title: "A whole number" }) };
    case "number":
      return { control: input({ required, placeholder, pattern: NUMBER, title: "A number" }) };
    case "string":
      return { control: editor("", { required, rows: 1, placeholder }), encode: JSON.stringify };
  }
  const takesText = !types.length || types.includes("string");
  const example = { array: '["a", "b"]', object: '{"name": "value"}' }[kind] ?? (takesText ? "Text or JSON" : "JSON");
  const control = editor("", { required, rows: 1, placeholder: placeholder ?? example });
  if (takesText) return textOrJson(control, types);
  /** @param {string} text */
  function encode(text) {
    if (isJson(text)) return text;
    control.focus();
    throw new Error(`\`${name}\` must be JSON.`);
  }
  return { control, encode };
}

/** @param {string} name @param {Schema} given @param {boolean} required @param {Place} parent @returns {Part} */
function member(name, given, required, { root, path, mustBeGiven }) {
  const place = { root, path: [...path, name], mustBeGiven: required && mustBeGiven };
  const [schema, types] = [resolved(given, root), typesOf(given, root)];
  const kind = withoutNull(types).join(" | ");
  const terms = [kind, required && "required"].filter(Boolean).join(", ");
  const label = [h("span", { class: "mono" }, name), " ", h("small", {}, terms)];
  if (kind === "object" && Object.keys(schema.properties ?? {}).length && path.length < MAX_DEPTH) {
    const { element, read } = members(schema, place);
    const hint = schema.description && h("p", { class: "hint" }, schema.description);
    return { element: h("fieldset", { class: "stack" }, h("legend", {}, label), hint, element), read };
  }
  const { control, encode = String, remark } = entryFor(name, schema, types, place.mustBeGiven);
  control.dataset.path = JSON.stringify(place.path);
  const read = () => (control.value ? encode(control.value) : undefined);
  return { element: field(label, control, schema.description, remark), read };
}

/** @param {Schema} schema @param {Place} place @returns {Part} */
function members(schema, place) {
  const parts = Object.entries(schema.properties ?? {}).map(([name, property]) => {
    const required = Array.isArray(schema.required) && schema.required.includes(name);
    return { name, ...member(name, property, required, place) };
  });
  function read() {
    const given = parts.flatMap(({ name, read }) => {
      const json = read();
      return json === undefined ? [] : `${JSON.stringify(name)}:${json}`;
    });
    return given.length || place.mustBeGiven ? `{${given.join()}}` : undefined;
  }
  return { element: parts.map((part) => part.element), read };
}

/**
 * Each control has its place in the arguments as `data-path`.
 * @param {Schema} root
 * @param {string[]} leftOut The names of arguments that get no field
 * @returns {{element: Child, read: () => string}}
 */
export function schemaForm(root, leftOut) {
  const schema = resolved(root, root);
  const properties = Object.entries(schema.properties ?? {}).filter(([name]) => !leftOut.includes(name));
  const place = { root, path: [], mustBeGiven: true };
  const { element, read } = members({ ...schema, properties: Object.fromEntries(properties) }, place);
  return {
    element: properties.length ? element : h("p", { class: "muted" }, "This tool names no arguments."),
    read: () => read() ?? "{}",
  };
}
