// A component starts from a snapshot, and code that runs before it is taken has no variables, files, time or randomness.

export let isBuilding = true;

/** @type {(() => void) | undefined} */
let onLook;

export function finishBuilding() {
  isBuilding = false;
}

/** @param {() => void} observer Hears of each look at something that only an instance has. */
export function watchLooks(observer) {
  onLook = observer;
}

/** Call this before giving a value that is only a stand-in during the build. */
export function look() {
  if (isBuilding) onLook?.();
}

/**
 * Call this before doing what cannot be done during the build.
 * @param {string} what
 */
export function needInstance(what) {
  if (!isBuilding) return;
  onLook?.();
  throw new Error(`a module's top level runs during the build, so move ${what} into a handler`);
}
