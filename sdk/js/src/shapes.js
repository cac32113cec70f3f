// A raw shape, such as `{ name: z.string() }`, stands for an object with those members, as in the official MCP SDK.
// The SDK imports no schema library, so it puts the members together itself, in the way of `z.object`.

/** @import { Awaitable, JsonObject, Shape, StandardSchema, Validation } from "../types/index.js" */

import { mapValues } from "./portable.js";

/**
 * @param {unknown} schema
 * @returns {schema is StandardSchema}
 */
export const isStandard = (schema) => "~standard" in Object(schema);

/**
 * @param {object} schema
 * @returns {schema is Shape}
 */
export const isShape = (schema) => !isStandard(schema) && Object.values(schema).every(isStandard);

/**
 * @param {Shape} shape
 * @param {"input" | "output"} side
 * @param {(member: StandardSchema) => JsonObject} write Gives a member's JSON Schema, with no `$ref`.
 */
export function shapeJsonSchema(shape, side, write) {
  const properties = mapValues(shape, write);
  const required = Object.keys(shape).filter((name) => !isOptional(shape[name], side));
  return {
    type: "object",
    properties,
    ...(required.length > 0 && { required }),
    ...(side === "output" && { additionalProperties: false }),
  };
}

/**
 * @param {StandardSchema & { _zod?: JsonObject }} member
 * @param {"input" | "output"} side
 */
function isOptional(member, side) {
  if (member._zod) return Boolean(side === "input" ? member._zod.optin : member._zod.optout);
  // Other libraries show it only by what they make of nothing.
  const validation = member["~standard"].validate(undefined);
  if (validation instanceof Promise || validation.issues) return false;
  return side === "input" || validation.value === undefined;
}

/**
 * Members that the shape does not name are dropped.
 * @param {Shape} shape
 * @param {any} given
 * @returns {Awaitable<Validation<JsonObject>>}
 */
export function validateShape(shape, given) {
  if (typeof given !== "object" || given === null || Array.isArray(given)) {
    return { issues: [{ message: "expected an object" }] };
  }
  const isGiven = (/** @type {string} */ name) => Object.hasOwn(given, name);
  const names = Object.keys(shape);

  const combine = (/** @type {Validation<unknown>[]} */ validations) => {
    const issues = [];
    const members = [];
    for (const [index, validation] of validations.entries()) {
      const name = names[index];
      if (!validation.issues) {
        if (isGiven(name) || validation.value !== undefined) members.push([name, validation.value]);
      } else if (isGiven(name) || !isOptional(shape[name], "output")) {
        issues.push(...validation.issues.map(({ message, path = [] }) => ({ message, path: [name, ...path] })));
      }
    }
    return issues.length > 0 ? { issues } : { value: Object.fromEntries(members) };
  };

  const validations = names.map((name) => shape[name]["~standard"].validate(isGiven(name) ? given[name] : undefined));
  if (validations.some((each) => each instanceof Promise)) return Promise.all(validations).then(combine);
  return combine(/** @type {Validation<unknown>[]} */ (validations));
}
