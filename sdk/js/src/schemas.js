// Schemas that every client accepts: one object, with no `$ref`, no boolean for a schema and no array without `items`.

/** @import { Awaitable, JsonObject, Schema, StandardSchema, Validation } from "../types/index.js" */

import { loosen } from "./loosen.js";
import { hostCompiles } from "./patterns.js";
import { mapSubschemas, mapValues, portable, resolve } from "./portable.js";
import { isShape, isStandard, shapeJsonSchema, validateShape } from "./shapes.js";

/** The build writes `\p{L}` out as 10 KB of ranges, which would only cost the model tokens. */
const LONGEST_PATTERN = 2000;

/**
 * The JSON Schema of what `schema` takes or gives. One that is written out keeps its exact meaning,
 * since only the host will check it.
 * @param {Schema | undefined} schema
 * @param {"input" | "output"} side
 * @returns {JsonObject}
 */
export function jsonSchema(schema, side) {
  if (schema === undefined) return { type: "object", properties: {} };
  /** @type {Set<string>} */
  const tooStrict = new Set();
  const write = (/** @type {StandardSchema} */ each) => librarysJsonSchema(each, side, tooStrict);
  let written;
  if (isStandard(schema)) written = write(schema);
  else if (isShape(schema)) written = shapeJsonSchema(schema, side, write);
  else if (schema.type === "object") return portable(schema);
  else
    throw new TypeError(
      'a schema must be like z.object({ … }) or { name: z.string() }, or a JSON Schema with type: "object"',
    );
  const keeps = (/** @type {string} */ pattern) =>
    pattern.length <= LONGEST_PATTERN && !tooStrict.has(pattern) && hostCompiles(pattern);
  return portable(asOneObject(loosen(written, keeps)));
}

/**
 * What the library says of `schema`, with no `$ref`.
 * @param {StandardSchema} schema
 * @param {"input" | "output"} side
 * @param {Set<string>} tooStrict
 */
function librarysJsonSchema(schema, side, tooStrict) {
  const standard = schema["~standard"];
  if (!standard.jsonSchema) {
    throw new TypeError("this schema cannot give its JSON Schema; use Zod 4.2 or later, or write the JSON Schema out");
  }
  const override = (/** @type {JsonObject} */ { zodSchema }) => noteTooStrict(zodSchema, tooStrict);
  const libraryOptions = standard.vendor === "zod" ? { override } : undefined;
  const root = standard.jsonSchema[side]({ target: "draft-2020-12", libraryOptions });
  return inline(root, root, ["#"]);
}

/**
 * Notes the patterns of one Zod schema by which the host would refuse a value that Zod accepts.
 * @param {any} zodSchema
 * @param {Set<string>} tooStrict
 */
function noteTooStrict(zodSchema, tooStrict) {
  // After `trim()` and the like, Zod checks another value than the one that the host sees.
  let isRewritten = false;
  for (const step of [zodSchema, ...(zodSchema._zod.def.checks ?? [])]) {
    const { check, format, pattern, position } = step._zod.def;
    isRewritten ||= check === "overwrite";
    if (!(pattern instanceof RegExp)) continue;
    // Zod does not run these patterns, which miss `::ffff:192.0.2.1` and a line break before `position`.
    const isApproximate = format === "ipv6" || format === "cidrv6" || position !== undefined;
    // Flags are not listed, so `/^abc$/i` would refuse "ABC".
    if (isRewritten || isApproximate || /[imsv]/.test(pattern.flags)) tooStrict.add(pattern.source);
  }
}

/**
 * @param {any} schema
 * @param {JsonObject} root
 * @param {string[]} enclosing The references being followed, by which recursion is noticed.
 * @returns {any}
 */
function inline(schema, root, enclosing) {
  if (typeof schema !== "object" || Array.isArray(schema)) return schema;
  const { $ref, ...own } = schema;
  if ($ref !== undefined) {
    const target = resolve($ref, root);
    // A recursive schema must stop somewhere. What lies below is checked when it is parsed.
    if (enclosing.includes($ref)) return inline({ type: target.type, ...own }, root, enclosing);
    return inline({ ...target, ...own }, root, [...enclosing, $ref]);
  }
  for (const key of ["$schema", "$defs", "$id", "id"]) delete own[key];
  // A tuple's end is checked when it is parsed.
  if (own.items === false) delete own.items;
  // Zod gives these to every integer, and they only cost the model tokens.
  if (own.minimum === Number.MIN_SAFE_INTEGER) delete own.minimum;
  if (own.maximum === Number.MAX_SAFE_INTEGER) delete own.maximum;
  return mapSubschemas(own, (each) => inline(each, root, enclosing));
}

/**
 * Turns a union or an intersection of objects into one object that takes all that it took.
 * @param {JsonObject} schema
 * @returns {JsonObject}
 */
function asOneObject({ anyOf, oneOf, allOf, ...own }) {
  /** @type {JsonObject[] | undefined} */
  const parts = (anyOf ?? oneOf ?? allOf)?.map(asOneObject);
  if (!parts) {
    if (own.type !== "object") throw new TypeError("a schema must describe an object");
    return { type: "object", properties: {}, ...own };
  }
  const names = [...new Set(parts.flatMap((part) => Object.keys(part.properties)))];
  const properties = names.map((name) => {
    const written = new Set(parts.flatMap((part) => JSON.stringify(part.properties[name]) ?? []));
    const options = [...written].map((json) => JSON.parse(json));
    return [name, options.length === 1 ? options[0] : { anyOf: options }];
  });
  const required = names.filter((name) => parts[allOf ? "some" : "every"]((part) => part.required?.includes(name)));
  return { ...own, type: "object", properties: Object.fromEntries(properties), required };
}

/**
 * A form has no nulls: an optional field is one that is not required.
 * @param {Schema} schema
 */
export function formSchema(schema) {
  const { properties = {}, required } = jsonSchema(schema, "input");
  const withoutNull = (/** @type {JsonObject} */ field) => {
    const { anyOf, ...own } = field;
    if (Array.isArray(own.type)) return { ...field, type: own.type[0] };
    return anyOf?.length === 2 && anyOf[1].type === "null" ? { ...anyOf[0], ...own } : field;
  };
  return { type: "object", properties: mapValues(properties, withoutNull), required };
}

/**
 * A JSON Schema passes everything, since the host has checked it. A library adds its defaults and other rules.
 * @param {Schema | undefined} schema
 * @param {unknown} value
 * @returns {Awaitable<Validation<any>>}
 */
export function validate(schema, value) {
  if (isStandard(schema)) return schema["~standard"].validate(value);
  return schema && isShape(schema) ? validateShape(schema, value) : { value };
}

/**
 * The value that passed, or else what `fail` makes of the problem.
 * @param {Validation<any>} validation
 * @param {(problem: string) => unknown} fail
 * @param {string[]} root What the value is called.
 */
export function passed(validation, fail, ...root) {
  if (!validation.issues) return validation.value;
  const problems = validation.issues.map(({ message, path = [] }) => {
    const place = [...root, ...path.map((step) => String(typeof step === "object" ? step.key : step))].join(".");
    return place ? `\`${place}\`: ${message}` : message;
  });
  throw fail(problems.join("; "));
}
