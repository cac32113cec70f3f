// The engine runs one bundle, and its stack traces are put back in terms of the source files.

export const BUNDLE = "bundle.js";
/** The global that the build adds to the bundle: JSON with the `file:line` of each of its lines. */
export const ORIGINS = "toolyardOrigins";

/**
 * Leaves out the frames of the SDK and of the generated bindings, too.
 * @param {string} text
 * @param {(string | null)[]} origins
 */
export function inSourceTerms(text, origins) {
  const lines = text.replace(/bundle\.js:(\d+):\d+/g, (place, line) => origins[line - 1] ?? place).split("\n");
  return lines.filter((line) => !/@(\.toolyard\/|.*\/initializer\.js:)/.test(line)).join("\n");
}
