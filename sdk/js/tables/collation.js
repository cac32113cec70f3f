// Weights that sort text as Node's collator does, worked out by asking it. src/locale/collation.js uses them.
//
// Text is compared by its letters, then by its accents, then by its variants, such as case. A unit is a character, or
// several that sort as one, as `и` and a breve do. Most units are a variant of one letter or of one accent. The others,
// such as `ß` and `ø`, are spelt with those.

import { NO_ACCENT, pageOf, PLAIN } from "../src/locale/weights.js";
import { everyCharacter } from "./characters.js";

/** @import { Page, Weights } from "../src/locale/weights.js" */

/**
 * @typedef {object} Simple A letter or an accent.
 * @property {number} weight
 * @property {boolean} isLetter
 * @property {string[][]} variants In order. The units of each are equal in every way.
 */

const [byLetters, byAccents, byVariants] = /** @type {const} */ (["base", "accent", "variant"]).map(
  (sensitivity) => new Intl.Collator("en-US", { sensitivity }).compare,
);

/** It sorts after every letter. */
const HIGHEST = "\uffff";
/** It has no weight, and keeps its neighbours from sorting as one. */
const SEPARATOR = "\u034f";
/** The Basic Multilingual Plane without its rare ideographs, mathematical letters, emoji, and tags. */
const COVERED = /[\0-\u33ff\u4dc0-\uffff\u{1d400}-\u{1d7ff}\u{1f000}-\u{1fbff}\u{e0000}-\u{e01ef}]/gu;
const MOST_ACCENTS = 3;

/** The JSON of each `Page`, by its number. */
export function collationPages() {
  const [weightless, ...groups] = grouped(["", ...units()].sort(byVariants), byLetters);
  const [ignored, ...accentGroups] = grouped(weightless, byAccents);
  /** @type {Map<string, Weights>} */
  const weights = new Map(ignored.slice(1).map((unit) => [unit, [[], [], []]]));

  const accents = singleAccents(accentGroups);
  /** @type {Simple[]} */
  const letters = [];
  /** @type {string[][][]} The units that need spelling: by their letters, and then by their accents. */
  const compounds = [];
  for (const group of groups) {
    const byAccent = grouped(group, byAccents);
    const previous = letters.at(-1);
    const isSeveralLetters = previous && byLetters(group[0], plain(previous) + HIGHEST) < 0;
    // The weight before that of zero is left free for numbers.
    const weight = (previous?.weight ?? 0) + (group.includes("0") ? 2 : 1);
    if (!isSeveralLetters) letters.push(simple(byAccent.splice(0, 1)[0], weight, true));
    compounds.push(byAccent);
  }

  for (const each of [...accents, ...letters]) {
    for (const [index, equals] of each.variants.entries()) {
      for (const unit of equals) weights.set(unit, [...weightsOf([each]), [PLAIN + index]]);
    }
  }
  for (const group of compounds) {
    for (const [unit, found] of compoundWeights(group, letters, accents)) weights.set(unit, found);
  }
  return paged(weights);
}

/**
 * Leaves out the few Arabic presentation forms that stand for two accents.
 * @param {string[][]} groups
 */
function singleAccents(groups) {
  const [highest] = groups[groups.length - 1];
  /** @type {Simple[]} */
  const accents = [];
  for (const group of groups) {
    const previous = accents.at(-1);
    if (previous && byAccents(group[0], plain(previous) + highest) <= 0) continue;
    accents.push(simple(group, NO_ACCENT + 1 + accents.length, false));
  }
  return accents;
}

function units() {
  const covered = everyCharacter().match(COVERED) ?? [];
  const characters = covered.filter((character) => !/[\p{Cn}\p{Co}\uac00-\ud7a3]/u.test(character));
  const sequences = characters.flatMap((character) => [character.normalize("NFD"), character.normalize("NFKD")]);
  // In Thai and its neighbours, some vowels are written before the consonant and sorted after it.
  for (const vowel of characters.filter((character) => /\p{Logical_Order_Exception}/u.test(character))) {
    const script = characters.filter((character) => Math.abs(character.charCodeAt(0) - vowel.charCodeAt(0)) < 0x80);
    sequences.push(...script.map((consonant) => vowel + consonant));
  }
  const joined = sequences.filter((text) => /^.{2,3}$/u.test(text) && byVariants(text, [...text].join(SEPARATOR)));
  const whole = joined.filter((text) => text.length === 2 || isOneUnit(text));
  // A unit is found one character at a time, so its beginning must be a unit too.
  const beginnings = whole.map((text) => [...text].slice(0, 2).join(""));
  return [...new Set([...characters, ...whole, ...beginnings])].filter((unit) => unit === unit.normalize("NFD"));
}

/** @param {string} text */
function isOneUnit(text) {
  const [first, second, third = ""] = text;
  return [first + SEPARATOR + second + third, first + second + SEPARATOR + third].every((cut) => byVariants(text, cut));
}

/**
 * @param {string[]} sorted
 * @param {(a: string, b: string) => number} compare
 */
function grouped(sorted, compare) {
  /** @type {string[][]} */
  const groups = [];
  for (const [index, unit] of sorted.entries()) {
    if (index === 0 || compare(sorted[index - 1], unit) !== 0) groups.push([]);
    groups[groups.length - 1].push(unit);
  }
  return groups;
}

/** @type {(group: string[], weight: number, isLetter: boolean) => Simple} */
const simple = (group, weight, isLetter) => ({ weight, isLetter, variants: grouped(group, byVariants) });
const plain = (/** @type {Simple} */ each) => each.variants[0][0] + SEPARATOR;
const written = (/** @type {Simple[]} */ spelling) => spelling.map(plain).join("");

/** @type {(spelling: Simple[]) => [number[], number[]]} */
const weightsOf = (spelling) => [
  spelling.filter((each) => each.isLetter).map((each) => each.weight),
  spelling.map((each) => (each.isLetter ? NO_ACCENT : each.weight)),
];

/**
 * Each unit gets the weights of the last spelling that does not sort after it. If that is not its equal, two more
 * weights put it just after the spelling, and in its place among the units with the same letters.
 * @param {string[][]} group Units with the same letters, by their accents.
 * @param {Simple[]} letters
 * @param {Simple[]} accents
 * @returns {Generator<[string, Weights]>}
 */
function* compoundWeights(group, letters, accents) {
  const bare = group.length > 0 && spellLetters(group[0][0], letters);
  if (!bare) return;
  for (const [place, sameAccents] of group.entries()) {
    const spelling = addAccents(sameAccents[0], bare, accents);
    const [primary, secondary] = weightsOf(spelling);
    const isSpelt = byAccents(written(spelling), sameAccents[0]) === 0;
    for (const [rank, equals] of grouped(sameAccents, byVariants).entries()) {
      const after = [0xffff, 1 + (isSpelt ? rank : place)];
      /** @type {Weights} */
      let weights = [primary, [...secondary, ...after], [PLAIN + rank], true];
      if (isSpelt) {
        const { tertiary, isEqual } = chooseVariants(equals[0], spelling);
        weights = isEqual ? [primary, secondary, tertiary] : [primary, secondary, [...tertiary, ...after], true];
      }
      for (const unit of equals) yield [unit, weights];
    }
  }
}

/**
 * Gives nothing for a unit with a letter that is not covered.
 * @param {string} unit
 * @param {Simple[]} letters
 */
function spellLetters(unit, letters) {
  /** @type {Simple[]} */
  const spelling = [];
  for (let start = ""; byLetters(start, unit) !== 0; start = written(spelling)) {
    const letter = letters[lastIndex(letters, (each) => byLetters(start + plain(each), unit) <= 0)];
    if (!letter || byLetters(start + plain(letter) + HIGHEST, unit) < 0) return undefined;
    spelling.push(letter);
  }
  return spelling;
}

/**
 * @param {string} unit
 * @param {Simple[]} letters
 * @param {Simple[]} accents
 */
function addAccents(unit, letters, accents) {
  const spelling = [];
  for (const [index, letter] of letters.entries()) {
    spelling.push(letter);
    const rest = written(letters.slice(index + 1));
    for (let count = 0; count < MOST_ACCENTS; count++) {
      const start = written(spelling);
      const accent = accents[lastIndex(accents, (each) => byAccents(start + plain(each) + rest, unit) <= 0)];
      if (!accent) break;
      spelling.push(accent);
    }
  }
  return spelling;
}

/**
 * @param {string} unit
 * @param {Simple[]} spelling
 */
function chooseVariants(unit, spelling) {
  const tertiary = [];
  let start = "";
  for (const [index, { variants }] of spelling.entries()) {
    const rest = SEPARATOR + written(spelling.slice(index + 1));
    const chosen = lastIndex(variants, ([variant]) => byVariants(start + variant + rest, unit) <= 0);
    tertiary.push(PLAIN + chosen);
    if (chosen < 0) return { tertiary, isEqual: false };
    start += variants[chosen][0] + SEPARATOR;
  }
  return { tertiary, isEqual: byVariants(start, unit) === 0 };
}

/**
 * Searches a list in which the items that pass all come first. Gives -1 if none does.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => boolean} passes
 */
function lastIndex(items, passes) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** @param {Map<string, Weights>} weights */
function paged(weights) {
  /** @type {Record<number, Page>} */
  const pages = {};
  for (const [unit, found] of [...weights].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const page = (pages[pageOf(unit)] ??= { runs: [], others: {} });
    const [primary, secondary, tertiary] = found;
    if ([...unit].length > 1 || primary.length !== 1 || secondary.length !== 1 || tertiary.length !== 1) {
      page.others[unit] = found;
      continue;
    }
    const offset = Number(unit.codePointAt(0)) & 0xff;
    const [start, count, letter, variant] = page.runs.slice(-4);
    const continues = offset === start + count && primary[0] === letter + count && tertiary[0] === variant;
    if (continues) page.runs[page.runs.length - 3]++;
    else page.runs.push(offset, 1, primary[0], tertiary[0]);
  }
  return Object.fromEntries(Object.entries(pages).map(([number, page]) => [number, JSON.stringify(page)]));
}
