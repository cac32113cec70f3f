// Takes out of a library's JSON Schema what the host cannot check as the library does. The library still checks it.

/** @import { JsonObject } from "../types/index.js" */

import { mapSubschemas } from "./portable.js";

/**
 * A schema with only the patterns that `keeps` allows, which accepts all that `schema` does.
 * @param {JsonObject} schema It has no `$ref`.
 * @param {(pattern: string) => boolean} keeps
 * @returns {JsonObject}
 */
export function loosen(schema, keeps) {
  if (typeof schema !== "object") return schema;
  const own = mapSubschemas(schema, (each) => loosen(each, keeps));
  const changed = (/** @type {string} */ key) => JSON.stringify(own[key]) !== JSON.stringify(schema[key]);
  const remove = (/** @type {string[]} */ ...keys) => keys.forEach((key) => delete own[key]);

  if (typeof own.pattern === "string" && !keeps(own.pattern)) remove("pattern");
  for (const pattern of Object.keys(own.patternProperties ?? {})) {
    if (keeps(pattern)) continue;
    delete own.patternProperties[pattern];
    // The members that it matched would now count as additional.
    remove("additionalProperties");
  }

  // Under these keywords, a subschema that accepts more makes the whole accept less.
  if (changed("not")) remove("not");
  if (changed("if")) remove("if", "then", "else");
  if (changed("contains")) remove("maxContains");
  // Options may differ only in a pattern, a `format` or a refinement, so the host may find that several fit.
  if (own.oneOf && own.anyOf) own.allOf = [...(own.allOf ?? []), { anyOf: own.oneOf }];
  else if (own.oneOf) own.anyOf = own.oneOf;
  remove("oneOf");
  // What was taken out, here or below, may have evaluated members or items.
  if (Object.keys(schema).some(changed)) remove("unevaluatedProperties", "unevaluatedItems");

  if (own.allOf) own.allOf = own.allOf.filter((/** @type {unknown} */ part) => JSON.stringify(part) !== "{}");
  if (own.allOf?.length === 0) remove("allOf");
  if (JSON.stringify(own.patternProperties) === "{}") remove("patternProperties");
  return own;
}
