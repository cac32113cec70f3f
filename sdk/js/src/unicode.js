// The engine has no Unicode tables, so it refuses `\p{…}`. jco writes properties out in literals, but not in a string
// for `RegExp`, which `z.emoji()` uses. So the build notes the characters of each property that the bundle names, and
// has the bundle call this in place of `RegExp`.

/** The globals that hold the characters of each escape, such as `\p{L}`, and the stand-in for `RegExp`. */
export const PROPERTIES = "toolyardProperties";
export const MAKE_REGEXP = "toolyardRegExp";

/**
 * Takes the place of `RegExp`, with or without `new`.
 * @param {unknown} pattern
 * @param {string} [flags]
 * @returns {RegExp}
 */
export function makeRegExp(pattern, flags) {
  if (typeof pattern !== "string" || !/[uv]/.test(flags ?? "")) return Reflect.construct(RegExp, [pattern, flags]);
  /** @type {Record<string, string>} */
  const properties = Reflect.get(globalThis, PROPERTIES);
  const classesNest = flags?.includes("v");
  let isInClass = false;
  const written = pattern.replace(/\\[pP]\{[\w=]+\}|\\.|[[\]]/gs, (token) => {
    if (token.length === 1) isInClass = token === "[";
    if (!Object.hasOwn(properties, token)) return token;
    return isInClass && !classesNest ? properties[token] : `[${properties[token]}]`;
  });
  const made = Reflect.construct(RegExp, [written, flags]);
  // Schemas and error messages quote the source, and the characters would fill pages.
  return written === pattern ? made : Object.defineProperty(made, "source", { value: pattern });
}
