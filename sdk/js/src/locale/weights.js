// The layout of the collation table, which tables/collation.js writes and collation.js reads.

/**
 * A unit's weights at each level. Those that are `estimated` are right against plain letters and accents, and against
 * units with the same letters.
 * @typedef {[letters: number[], accents: number[], variants: number[], estimated?: true]} Weights
 */

/**
 * @typedef {object} Page The units whose first character is among 256 neighbours.
 * @property {number[]} runs Four numbers for each run of single letters: its offset in the page, its length, the weight
 * of its first letter, which rises by 1, and the weight of their variant.
 * @property {Record<string, Weights>} others
 */

export const NO_ACCENT = 1;
/** The weight of a letter's first variant. A few units sort before it. */
export const PLAIN = 2;

/** @param {string} unit */
export const pageOf = (unit) => Number(unit.codePointAt(0)) >> 8;
