// `localeCompare`, in the order that Unicode gives by default. English and several other languages use it unchanged.

/** @import { Page } from "./weights.js" */

import { COLLATION, DIGITS } from "../../tables/index.js";
import { combiningClass, normalize } from "./normalize.js";
import { checkLocale, choice, refuseOptions, unsupported } from "./options.js";
import { NO_ACCENT, pageOf, PLAIN } from "./weights.js";

const NAME = "localeCompare";
const LOCALES = /^(?:default|und|(?!fr-ca)(?:en|de|fr|it|nl|pt)(?:-[a-z]{2})?)$/i;
const LEVELS = { base: 1, accent: 2, variant: 3 };
/** Node takes a longer number in pieces of this many digits. */
const MOST_DIGITS = 254;
/** A sort compares each text many times, so the keys of short texts are kept. */
const CACHE = { keys: 20_000, textLength: 200 };

/**
 * @typedef {object} Unit
 * @property {string[]} levels Its weights, each as one code unit, so that the engine can compare them.
 * @property {boolean} [isEstimated]
 */

/**
 * @typedef {object} Key
 * @property {string[]} levels
 * @property {[start: number, end: number][]} estimated The letters that come from units with estimated weights.
 * @property {string} [unknown] The character with no weights at which the key stops.
 */

/** @type {Map<string, Unit>} */
const units = new Map();
/** @type {Set<string>} The beginnings of the units that have several characters. */
const beginnings = new Set();
/** @type {Set<number>} */
const loadedPages = new Set();
/** @type {Record<"numeric" | "ordinary", Map<string, Key>>} */
const keys = { numeric: new Map(), ordinary: new Map() };

/**
 * @param {string} a
 * @param {string} b
 * @param {unknown} [locales]
 * @param {Record<string, any>} [options]
 */
export function compare(a, b, locales, options) {
  if (locales !== undefined) checkLocale(NAME, locales, LOCALES);
  const depth = options === undefined ? LEVELS.variant : depthFor(options);
  if (a === b) return 0;
  const isNumeric = Boolean(options?.numeric);
  const left = keyOf(a, isNumeric);
  const right = keyOf(b, isNumeric);
  if (left.unknown || right.unknown) checkKnown(left, right);
  for (let level = 0; level < depth; level++) {
    if (level === 1 && overlap(left.estimated, right.estimated)) {
      throw unsupported(NAME, "texts that differ only in how ligatures divide their letters");
    }
    if (left.levels[level] !== right.levels[level]) return left.levels[level] < right.levels[level] ? -1 : 1;
  }
  return 0;
}

/** @param {Record<string, any>} options */
function depthFor(options) {
  refuseOptions(NAME, options, { usage: "sort", collation: "default", ignorePunctuation: false });
  choice(NAME, options, "caseFirst", [undefined, "false"]);
  return LEVELS[choice(NAME, options, "sensitivity", /** @type {const} */ (["variant", "accent", "base"]))];
}

/**
 * A character with no weights does no harm if the letters before it settle the order.
 * @param {Key[]} pair
 */
function checkKnown(...pair) {
  for (const [index, { levels, unknown }] of pair.entries()) {
    const other = pair[1 - index].levels[0];
    if (!unknown || !other.startsWith(levels[0])) continue;
    const point = Number(unknown.codePointAt(0)).toString(16).toUpperCase();
    throw unsupported(NAME, `the character U+${point}`, "compare with < and >");
  }
}

/** @type {(left: Key["estimated"], right: Key["estimated"]) => boolean} */
const overlap = (left, right) =>
  left.some(([start, end]) => right.some(([from, to]) => start < to && from < end && (start !== from || end !== to)));

/**
 * @param {string} text
 * @param {boolean} isNumeric
 */
function keyOf(text, isNumeric) {
  const kept = isNumeric ? keys.numeric : keys.ordinary;
  let key = kept.get(text);
  if (key) return key;
  key = makeKey(text, isNumeric);
  if (kept.size >= CACHE.keys) kept.clear();
  if (text.length <= CACHE.textLength) kept.set(text, key);
  return key;
}

/**
 * @param {string} text
 * @param {boolean} isNumeric
 * @returns {Key}
 */
function makeKey(text, isNumeric) {
  const characters = [...normalize(text, "NFD")];
  let [letters, accents, variants] = ["", "", ""];
  /** @type {Key["estimated"]} */
  const estimated = [];
  for (let index = 0; index < characters.length; index++) {
    const character = characters[index];
    let unit = units.get(character) ?? load(character);
    if (!unit) return { levels: [letters], estimated, unknown: character };
    if (isNumeric && digits().has(character)) unit = takeNumber(characters, index);
    else if (beginnings.has(character)) unit = takeLongest(characters, index);
    if (unit.isEstimated) estimated.push([letters.length, letters.length + unit.levels[0].length]);
    letters += unit.levels[0];
    accents += unit.levels[1];
    variants += unit.levels[2];
  }
  return { levels: [letters, accents, variants], estimated };
}

/**
 * The longest unit that starts at `start`. Its other characters are taken out of the list.
 * @param {string[]} characters
 * @param {number} start
 */
function takeLongest(characters, start) {
  let text = characters[start];
  // A mark can join from beyond marks of lower classes.
  let skipped = 0;
  for (let index = start + 1; index < characters.length && beginnings.has(text);) {
    const own = combiningClass(characters[index]);
    if ((skipped === 0 || own > skipped) && units.has(text + characters[index])) {
      text += characters.splice(index, 1)[0];
      continue;
    }
    if (own === 0) break;
    skipped = own;
    index++;
  }
  return /** @type {Unit} */ (units.get(text));
}

/**
 * The number that starts at `start`, as a unit that sorts by its length and then by its digits.
 * @param {string[]} characters Its other digits are taken out of this list.
 * @param {number} start
 * @returns {Unit}
 */
function takeNumber(characters, start) {
  let end = start;
  let number = "";
  while (digits().has(characters[end])) number += digits().get(characters[end++]);
  characters.splice(start + 1, end - start - 1);
  const beforeZero = Number((units.get("0") ?? load("0"))?.levels[0].charCodeAt(0)) - 1;
  let letters = "";
  while (number) {
    number = number.replace(/^0+(?=.)/, "");
    const piece = number.slice(0, MOST_DIGITS);
    letters += String.fromCharCode(beforeZero, piece.length) + piece;
    number = number.slice(MOST_DIGITS);
  }
  return { levels: [letters, String.fromCharCode(NO_ACCENT), String.fromCharCode(PLAIN)] };
}

/** @type {Map<string, number> | undefined} */
let digitValues;

/** The value of each decimal digit, in every script. */
function digits() {
  digitValues ??= new Map([...DIGITS].map((digit, index) => [digit, index % 10]));
  return digitValues;
}

/**
 * Reads the page of `character`, and gives its unit if it has one.
 * @param {string} character
 */
function load(character) {
  const number = pageOf(character);
  if (loadedPages.has(number) || !COLLATION[number]) return undefined;
  loadedPages.add(number);
  /** @type {Page} */
  const { runs, others } = JSON.parse(COLLATION[number]);
  for (let index = 0; index < runs.length; index += 4) {
    const [offset, count, letter, variant] = runs.slice(index, index + 4);
    for (let step = 0; step < count; step++) {
      const levels = String.fromCharCode(letter + step, NO_ACCENT, variant).split("");
      units.set(String.fromCodePoint((number << 8) + offset + step), { levels });
    }
  }
  for (const [text, [letters, accents, variants, isEstimated]] of Object.entries(others)) {
    const levels = [letters, accents, variants].map((weights) => String.fromCharCode(...weights));
    units.set(text, { levels, isEstimated });
    for (let length = 1; length < [...text].length; length++) beginnings.add(text.slice(0, length));
  }
  return units.get(character);
}
