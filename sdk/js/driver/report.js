// What the build tells the person who runs it.

/** The build cannot go on. The message says why, and what to do. */
export class BuildError extends Error {}

/** A package needs what a component lacks. The message is one sentence that says which package needs what. */
export class Unsupported extends BuildError {}

/** @param {string} message */
export function say(message) {
  console.error(message);
}
