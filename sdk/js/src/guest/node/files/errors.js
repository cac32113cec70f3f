// WASI's errors for files, as Node reports them on Linux.

/** @type {Record<string, [string, number, string]>} */
const ERRORS = {
  access: ["EACCES", 13, "permission denied"],
  "bad-descriptor": ["EBADF", 9, "bad file descriptor"],
  busy: ["EBUSY", 16, "resource busy or locked"],
  "cross-device": ["EXDEV", 18, "cross-device link not permitted"],
  exist: ["EEXIST", 17, "file already exists"],
  "file-too-large": ["EFBIG", 27, "file too large"],
  "illegal-byte-sequence": ["EILSEQ", 84, "illegal byte sequence"],
  "insufficient-memory": ["ENOMEM", 12, "not enough memory"],
  "insufficient-space": ["ENOSPC", 28, "no space left on device"],
  invalid: ["EINVAL", 22, "invalid argument"],
  "invalid-seek": ["ESPIPE", 29, "invalid seek"],
  io: ["EIO", 5, "i/o error"],
  "is-directory": ["EISDIR", 21, "illegal operation on a directory"],
  loop: ["ELOOP", 40, "too many symbolic links encountered"],
  "name-too-long": ["ENAMETOOLONG", 36, "name too long"],
  "no-entry": ["ENOENT", 2, "no such file or directory"],
  "not-directory": ["ENOTDIR", 20, "not a directory"],
  "not-empty": ["ENOTEMPTY", 39, "directory not empty"],
  "not-permitted": ["EPERM", 1, "operation not permitted"],
  quota: ["EDQUOT", 122, "disk quota exceeded"],
  "read-only": ["EROFS", 30, "read-only file system"],
  "too-many-links": ["EMLINK", 31, "too many links"],
  unsupported: ["ENOTSUP", 95, "operation not supported"],
};

/**
 * @param {string} problem WASI's name for it.
 * @param {string} syscall
 * @param {string} [path]
 * @param {string} [dest]
 */
export function fileError(problem, syscall, path, dest) {
  const [code, number, words] = ERRORS[problem] ?? ERRORS.io;
  const places = (path === undefined ? "" : ` '${path}'`) + (dest === undefined ? "" : ` -> '${dest}'`);
  const error = Object.assign(new Error(`${code}: ${words}, ${syscall}${places}`), { errno: -number, code, syscall });
  return Object.assign(error, path === undefined ? {} : { path }, dest === undefined ? {} : { dest });
}

/**
 * Runs `work`, and makes a failure of WASI's look like Node's.
 * @template T
 * @param {() => T} work
 * @param {string} syscall
 * @param {string} [path]
 * @param {string} [dest]
 */
export function reported(work, syscall, path, dest) {
  try {
    return work();
  } catch (error) {
    const problem = problemOf(error);
    throw problem === undefined ? error : fileError(problem, syscall, path, dest);
  }
}

/**
 * WASI's name for what went wrong, if it was WASI that threw.
 * @param {any} error
 * @returns {string | undefined}
 */
export const problemOf = (error) => error?.payload;

/**
 * Fails as WASI would.
 * @param {string} problem
 * @returns {never}
 */
export function fail(problem) {
  throw { payload: problem };
}
