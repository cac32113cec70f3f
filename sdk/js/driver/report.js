// What the build tells the person who runs it.

/** The build cannot go on. The message says why, and what to do. */
export class BuildError extends Error {}

/** @param {string} message */
export function say(message) {
  console.error(message);
}
