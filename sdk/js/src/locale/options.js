// What the `toLocale…` functions and `localeCompare` share: each does as Node does, or says what it cannot do.

/** `default` is no real locale, but people pass it to get the default one. */
const US_ENGLISH = /^(?:default|en|en-us)$/i;

/**
 * @param {string} name The function that was called.
 * @param {string} what
 * @param {string} [remedy]
 */
export function unsupported(name, what, remedy) {
  return new RangeError(`${name}() does not support ${what} in a plugin${remedy ? `; ${remedy}` : ""}`);
}

/**
 * The first of the locales counts, as it does wherever that one is known.
 * @param {unknown} locales
 */
export const firstLocale = (locales) => String((Array.isArray(locales) ? locales[0] : locales) ?? "default");

/**
 * @param {string} name
 * @param {unknown} locales
 * @param {RegExp} supported
 */
export function checkLocale(name, locales, supported = US_ENGLISH) {
  const locale = firstLocale(locales);
  if (!supported.test(locale)) throw unsupported(name, `the locale \`${locale}\``, "use en-US");
}

/**
 * The value of an option, which must be one of `values`. The first is the default.
 * @template T
 * @param {string} name
 * @param {Record<string, any>} options
 * @param {string} key
 * @param {readonly T[]} values
 * @returns {T}
 */
export function choice(name, options, key, values) {
  const value = options[key];
  if (value === undefined) return values[0];
  if (!values.includes(value)) throw unsupported(name, `\`${key}: ${JSON.stringify(value)}\``);
  return value;
}

/**
 * Refuses each of these options, unless it has the one value that is given for it.
 * @param {string} name
 * @param {Record<string, any>} options
 * @param {Record<string, unknown>} only
 */
export function refuseOptions(name, options, only) {
  for (const key in only) choice(name, options, key, [only[key]]);
}
