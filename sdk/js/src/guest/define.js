// Adds to the engine's built-in objects.

/**
 * Gives `target` the methods and getters of `members`. Like the language's own, they do not show in `for…in`.
 * @template {object} T
 * @param {T} target
 * @param {Record<PropertyKey, unknown> & ThisType<any>} members
 */
export function define(target, members) {
  for (const key of Reflect.ownKeys(members)) {
    Object.defineProperty(target, key, { ...Object.getOwnPropertyDescriptor(members, key), enumerable: false });
  }
}
