// The modules that the build has bundled for a `require` that is made while the program runs.

/** @type {Map<string, () => unknown>} */
const loaders = new Map();

/**
 * @param {string} key `node:NAME`, or a folder, a line break, and what is required from there.
 * @param {() => unknown} load
 */
export function provide(key, load) {
  loaders.set(key, load);
}

/** @param {string} key */
export const findLoader = (key) => loaders.get(key);

/** @param {string} name */
export const findBuiltin = (name) => loaders.get(name.startsWith("node:") ? name : `node:${name}`)?.();
