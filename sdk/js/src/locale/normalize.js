// `String.prototype.normalize`, by the algorithm of Unicode's annex 15.

/** @import { Canonical } from "../../tables/normalization.js" */

import { CANONICAL, COMPATIBLE } from "../../tables/index.js";

/** For each form, the stretches of text that it may change. Nothing joins or moves across their ends. */
const CHANGING = new Map([
  ["NFC", /[^]?[\u0300-\uffff]+/g],
  ["NFD", /[\u00c0-\uffff]+/g],
  ["NFKC", /[^]?[\u00a0-\uffff]+/g],
  ["NFKD", /[\u00a0-\uffff]+/g],
]);

/** A Hangul syllable is a leading consonant, a vowel, and perhaps a trailing consonant. These are the first of each. */
const HANGUL = { syllable: 0xac00, lead: 0x1100, vowel: 0x1161, trail: 0x11a7 };
const [LEADS, VOWELS, TRAILS] = [19, 21, 28];

/** @type {Canonical | undefined} */
let canonicalTables;
/** @type {Record<string, string> | undefined} */
let compatibleTable;

/** @returns {Canonical} */
const canonical = () => (canonicalTables ??= JSON.parse(CANONICAL));
/** @returns {Record<string, string>} */
const compatible = () => (compatibleTable ??= JSON.parse(COMPATIBLE));

/**
 * A number that sorts as the character's combining class does. It is 0 for what is not a mark.
 * @param {string} character
 */
export const combiningClass = (character) => (character < "\u0300" ? 0 : (canonical().classes[character] ?? 0));

/**
 * @param {string} text
 * @param {string} form
 */
export function normalize(text, form) {
  const changing = CHANGING.get(form);
  if (!changing) throw new RangeError("The normalization form should be one of NFC, NFD, NFKC, NFKD.");
  return text.replace(changing, (stretch) => {
    const characters = decompose(stretch, form.includes("K") ? compatible() : {});
    return (form.endsWith("C") ? compose(characters) : characters).join("");
  });
}

/**
 * @param {string} text
 * @param {Record<string, string>} preferred Decompositions that take the place of the canonical ones.
 */
function decompose(text, preferred) {
  const { decompositions, classes } = canonical();
  /** @type {string[]} */
  const characters = [];
  /** @type {string[]} */
  const marks = [];
  const endMarks = () => {
    for (const mark of marks.splice(0).sort((a, b) => classes[a] - classes[b])) characters.push(mark);
  };
  for (const whole of text) {
    for (const part of preferred[whole] ?? decompositions[whole] ?? splitHangul(whole)) {
      if (!classes[part] && marks.length > 0) endMarks();
      (classes[part] ? marks : characters).push(part);
    }
  }
  endMarks();
  return characters;
}

/** @param {string[]} characters */
function compose(characters) {
  const { compositions, classes } = canonical();
  /** @type {string[]} */
  const composed = [];
  /** The place of the last character that is not a mark. */
  let base = -1;
  for (const character of characters) {
    const last = composed.length - 1;
    const reachesBase = base >= 0 && (base === last || classes[composed[last]] < (classes[character] ?? 0));
    const joined = reachesBase && (compositions[composed[base] + character] ?? joinHangul(composed[base], character));
    if (joined) {
      composed[base] = joined;
      continue;
    }
    if (!classes[character]) base = composed.length;
    composed.push(character);
  }
  return composed;
}

/**
 * Any other character is given back.
 * @param {string} character
 */
function splitHangul(character) {
  const index = character.charCodeAt(0) - HANGUL.syllable;
  if (index < 0 || index >= LEADS * VOWELS * TRAILS) return character;
  const [pair, trail] = [Math.floor(index / TRAILS), index % TRAILS];
  const start = String.fromCharCode(HANGUL.lead + Math.floor(pair / VOWELS), HANGUL.vowel + (pair % VOWELS));
  return trail === 0 ? start : start + String.fromCharCode(HANGUL.trail + trail);
}

/**
 * @param {string} first
 * @param {string} second
 */
function joinHangul(first, second) {
  const lead = first.charCodeAt(0) - HANGUL.lead;
  const vowel = second.charCodeAt(0) - HANGUL.vowel;
  if (lead >= 0 && lead < LEADS && vowel >= 0 && vowel < VOWELS) {
    return String.fromCharCode(HANGUL.syllable + (lead * VOWELS + vowel) * TRAILS);
  }
  const index = first.charCodeAt(0) - HANGUL.syllable;
  const trail = second.charCodeAt(0) - HANGUL.trail;
  const isOpen = index >= 0 && index < LEADS * VOWELS * TRAILS && index % TRAILS === 0;
  return isOpen && trail > 0 && trail < TRAILS ? String.fromCharCode(first.charCodeAt(0) + trail) : undefined;
}
