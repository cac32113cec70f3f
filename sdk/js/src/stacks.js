// The engine runs one bundle, and its stack traces are put back in terms of the source files.

export const BUNDLE = "bundle.js";
/** The global that the build adds to the bundle: JSON with the `file:line` of each of its lines. */
export const ORIGINS = "toolyardOrigins";
/** The global that the build puts first in a plugin's bundle: the first and last of each run of the project's lines. */
export const OWN_LINES = "toolyardOwnLines";

/**
 * Whether the function that made `stack` was called by the project's own code, and not by a package's.
 * @param {string} stack
 * @param {[number, number][]} ownLines
 */
export function isCalledByProject(stack, ownLines) {
  const line = Number(/bundle\.js:(\d+):\d+$/.exec(stack.split("\n")[1] ?? "")?.[1]);
  return ownLines.some(([first, last]) => first <= line && line <= last);
}

/**
 * Leaves out the frames of the SDK and of the generated bindings, too.
 * @param {string} text
 * @param {(string | null)[]} origins
 */
export function inSourceTerms(text, origins) {
  const lines = text.replace(/bundle\.js:(\d+):\d+/g, (place, line) => origins[line - 1] ?? place).split("\n");
  return lines.filter((line) => !/@(\.toolyard\/|.*\/initializer\.js:)/.test(line)).join("\n");
}
