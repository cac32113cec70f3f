// Rewrites a JSON Schema, without changing what it accepts, into forms that every client takes.

/** @import { JsonObject } from "../types/index.js" */

/** Keywords that hold a subschema, or a list of them. */
const HOLD_UNNAMED = [
  ...["items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"],
  ...["additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"],
  ...["anyOf", "oneOf", "allOf", "not", "if", "then", "else"],
];
const DEFINITIONS = ["$defs", "definitions"];
const HOLD_NAMED = ["properties", "patternProperties", "dependentSchemas", "dependencies", ...DEFINITIONS];
const ANNOTATIONS = ["title", "description", "default", "examples", "deprecated", "$comment", "$schema"];

/** A `$ref` is recursive, or is not a plain pointer into its own schema. */
class ReferenceNeeded extends Error {}

/**
 * No boolean stands for a schema, every array has `items`, and each `$ref` is written out if all can be.
 * @param {JsonObject} schema
 * @returns {JsonObject}
 */
export function portable(schema) {
  try {
    return spelledOut(withoutReferences(schema, schema, ["#"]));
  } catch (error) {
    if (error instanceof ReferenceNeeded) return spelledOut(schema);
    throw error;
  }
}

/**
 * @param {any} schema
 * @returns {any}
 */
function spelledOut(schema) {
  if (typeof schema === "boolean") return schema ? {} : { not: {} };
  if (!isObject(schema)) return schema;
  const own = mapSubschemas(schema, spelledOut);
  // With `items`, nothing would be left for `unevaluatedItems` to check.
  if ([own.type].flat().includes("array") && !("unevaluatedItems" in own)) own.items ??= {};
  return own;
}

/**
 * @param {any} schema
 * @param {JsonObject} root
 * @param {string[]} enclosing The references being followed, by which recursion is noticed.
 * @returns {any}
 */
function withoutReferences(schema, root, enclosing) {
  if (!isObject(schema)) return schema;
  if ("$dynamicRef" in schema || ("$id" in schema && schema !== root)) throw new ReferenceNeeded();
  const { $ref, ...rest } = schema;
  for (const key of DEFINITIONS) delete rest[key];
  const own = mapSubschemas(rest, (each) => withoutReferences(each, root, enclosing));
  if ($ref === undefined) return own;
  const found = $ref.startsWith("#/") && !enclosing.includes($ref) ? resolve($ref, root) : undefined;
  if (found === undefined) throw new ReferenceNeeded();
  const target = spelledOut(withoutReferences(found, root, [...enclosing, $ref]));
  const addsNoRule = Object.keys(own).every((key) => ANNOTATIONS.includes(key) || own[key] === target[key]);
  return addsNoRule ? { ...target, ...own } : { ...own, allOf: [...(own.allOf ?? []), target] };
}

/**
 * What a JSON pointer such as `#/$defs/Name` names.
 * @param {string} reference
 * @param {JsonObject} root
 */
export function resolve(reference, root) {
  const steps = reference.split("/").slice(1);
  return steps.reduce((schema, step) => schema?.[step.replaceAll("~1", "/").replaceAll("~0", "~")], root);
}

/**
 * A copy of `schema` with each of its immediate subschemas changed.
 * @param {JsonObject} schema
 * @param {(subschema: any) => unknown} change
 * @returns {JsonObject}
 */
export function mapSubschemas(schema, change) {
  return mapValues(schema, (value, key) => {
    if (HOLD_NAMED.includes(key) && isObject(value)) return mapValues(value, (each) => change(each));
    if (!HOLD_UNNAMED.includes(key)) return value;
    return Array.isArray(value) ? value.map((each) => change(each)) : change(value);
  });
}

/**
 * @param {JsonObject} object
 * @param {(value: any, name: string) => unknown} change
 */
export function mapValues(object, change) {
  return Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value, name)]));
}

/** @param {unknown} value */
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
