// Unicode's normalization data, as Node's `normalize` shows it.

import { everyCharacter } from "./characters.js";

/**
 * @typedef {object} Canonical
 * @property {Record<string, string>} decompositions
 * @property {Record<string, string>} compositions The character that each pair makes.
 * @property {Record<string, number>} classes For each mark, a number that sorts as its combining class does.
 */

/** @returns {{ canonical: Canonical, compatible: Record<string, string> }} */
export function normalizationTables() {
  // Hangul syllables are worked out by arithmetic.
  const characters = everyCharacter().match(/[^\p{Cn}\p{Co}\p{Unified_Ideograph}\uac00-\ud7a3]/gu) ?? [];
  /** @type {Record<string, string>[]} */
  const [decompositions, compositions, compatible] = [{}, {}, {}];
  const undivided = [];
  for (const character of characters) {
    const [parts, compatibleParts] = [character.normalize("NFD"), character.normalize("NFKD")];
    if (compatibleParts !== parts) compatible[character] = compatibleParts;
    if (parts === character) {
      undivided.push(character);
      continue;
    }
    decompositions[character] = parts;
    if (character.normalize("NFC") !== character) continue;
    const [last] = [...parts].slice(-1);
    compositions[parts.slice(0, -last.length).normalize("NFC") + last] = character;
  }
  return { canonical: { decompositions, compositions, classes: combiningClasses(undivided) }, compatible };
}

/**
 * Normalizing puts neighbouring marks in the order of their classes, which reveals that order.
 * @param {string[]} characters
 */
function combiningClasses(characters) {
  const swap = (/** @type {string} */ a, /** @type {string} */ b) => (a + b).normalize("NFD") !== a + b;
  const [lowest, highest] = ["\u0334", "\u0345"];
  const marks = characters.filter((character) => swap(character, lowest) || swap(highest, character));
  marks.sort((a, b) => Number(swap(a, b)) - Number(swap(b, a)));
  /** @type {Record<string, number>} */
  const classes = {};
  let rank = 1;
  for (const [index, mark] of marks.entries()) {
    if (index > 0 && swap(mark, marks[index - 1])) rank++;
    classes[mark] = rank;
  }
  return classes;
}
