// WASI's record of a file, in the form from which jco makes Node's `Stats`.

/** @type {Record<string, [string, number]>} WASI tells no permissions, so each type has the usual ones. */
const TYPES = {
  "block-device": ["block", 0o060644],
  "character-device": ["character", 0o020644],
  directory: ["directory", 0o040755],
  fifo: ["fifo", 0o010644],
  "regular-file": ["file", 0o100644],
  socket: ["socket", 0o140755],
  "symbolic-link": ["symlink", 0o120777],
};
const WRITE_BITS = 0o222;

/** @param {string} type */
export const fileType = (type) => TYPES[type]?.[0] ?? "unknown";

/** @param {{ seconds: bigint, nanoseconds: number }} [time] */
const nanoseconds = (time) => (time ? time.seconds * 1_000_000_000n + BigInt(time.nanoseconds) : 0n);

/**
 * @param {any} stat
 * @param {{ identity?: { lower: bigint }, writable?: boolean }} more By `ino`, packages tell if two paths are one file.
 * @param {boolean} isBig
 */
export function toStats(stat, { identity, writable }, isBig) {
  const mode = TYPES[stat.type]?.[1] ?? 0;
  const tagged = (/** @type {number | bigint} */ value) =>
    isBig ? { tag: "bigint", val: BigInt(value) } : { tag: "number", val: Number(value) };
  /** @type {Record<string, unknown>} */
  const stats = {
    fileType: fileType(stat.type),
    dev: tagged(1),
    ino: tagged(BigInt.asUintN(53, identity?.lower ?? 0n)),
    mode: tagged(writable || stat.type === "symbolic-link" ? mode : mode & ~WRITE_BITS),
    nlink: tagged(stat.linkCount),
    uid: tagged(0),
    gid: tagged(0),
    rdev: tagged(0),
    size: tagged(stat.size),
    blksize: tagged(4096),
    blocks: tagged((stat.size + 511n) / 512n),
  };
  const times = {
    atime: stat.dataAccessTimestamp,
    mtime: stat.dataModificationTimestamp,
    ctime: stat.statusChangeTimestamp,
    // Node also gives this where the system keeps no time of birth.
    birthtime: stat.statusChangeTimestamp,
  };
  for (const [name, time] of Object.entries(times)) {
    const exact = nanoseconds(time);
    stats[`${name}Ms`] = isBig
      ? tagged(exact / 1_000_000n)
      : tagged(Number(time?.seconds ?? 0) * 1000 + (time?.nanoseconds ?? 0) / 1e6);
    if (isBig) stats[`${name}Ns`] = exact;
  }
  return stats;
}

/** @param {number} seconds Since 1970. */
export function toTimestamp(seconds) {
  const whole = Math.floor(seconds);
  const micros = Math.min(Math.round((seconds - whole) * 1e6), 999_999);
  return { tag: "timestamp", val: { seconds: BigInt(whole), nanoseconds: micros * 1000 } };
}
