// Which types a tool's schema allows.

/** References can lead in a circle, so only so many are followed. */
const MAX_HOPS = 8;

/**
 * Follows a reference within the tool's own schema, and looks through a choice between one schema and null.
 * @param {Schema} schema
 * @param {Schema} root
 * @returns {Schema}
 */
export function resolved(schema, root, hops = MAX_HOPS) {
  const { $ref, anyOf, oneOf, allOf, ...own } = schema;
  const branches = (anyOf ?? oneOf ?? allOf ?? []).filter((branch) => branch.type !== "null");
  /** @type {(within: any, name: string) => Schema | undefined} */
  const member = (within, name) => within?.[name.replaceAll("~1", "/").replaceAll("~0", "~")];
  const target = $ref?.startsWith("#/") ? $ref.split("/").slice(1).reduce(member, root) : undefined;
  const inner = target ?? (branches.length === 1 ? branches[0] : undefined);
  if (!inner || !hops) return schema;
  const found = resolved(inner, root, hops - 1);
  return { ...found, ...own, properties: own.properties ?? found.properties };
}

/** @param {unknown} value */
export function typeOf(value) {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return Number.isInteger(value) ? "integer" : typeof value;
}

/**
 * The types that a value may have. None means any.
 * @param {Schema} schema
 * @param {Schema} root
 * @returns {string[]}
 */
export function typesOf(schema, root, depth = 2) {
  const { type, anyOf, oneOf, enum: values, const: only } = resolved(schema, root);
  if (type) return [type].flat();
  if (values || only !== undefined) return [...new Set((values ?? [only]).map(typeOf))];
  const branches = depth ? (anyOf ?? oneOf ?? []).map((branch) => typesOf(branch, root, depth - 1)) : [];
  return branches.every((types) => types.length) ? [...new Set(branches.flat())] : [];
}
