// The rules of case that the engine leaves out.

import { CASE_IGNORABLE, CASED } from "../../tables/index.js";
import { firstLocale, unsupported } from "./options.js";

const { toLowerCase, toUpperCase } = String.prototype;

/** The languages with rules of their own. */
const SPECIAL = { lower: /^(?:az|lt|tr)\b/i, upper: /^(?:az|el|hy|lt|tr)\b/i };

/** @type {RegExp | undefined} */
let finalSigma;

/**
 * A capital sigma becomes `ς` at the end of a word.
 * @param {string} text
 */
export function lowerCase(text) {
  if (!text.includes("Σ")) return toLowerCase.call(text);
  const [letter, ignored] = [`(?![${CASE_IGNORABLE}])[${CASED}]`, `[${CASE_IGNORABLE}]*`];
  finalSigma ??= new RegExp(`Σ(?<=${letter}${ignored}Σ)(?!${ignored}${letter})`, "gu");
  return toLowerCase.call(text.replace(finalSigma, "ς"));
}

/**
 * @param {string} text
 * @param {unknown} locales
 */
export function localeLowerCase(text, locales) {
  const locale = firstLocale(locales);
  if (SPECIAL.lower.test(locale)) throw unsupported("toLocaleLowerCase", `the locale \`${locale}\``);
  return lowerCase(text);
}

/**
 * @param {string} text
 * @param {unknown} locales
 */
export function localeUpperCase(text, locales) {
  const locale = firstLocale(locales);
  if (SPECIAL.upper.test(locale)) throw unsupported("toLocaleUpperCase", `the locale \`${locale}\``);
  return toUpperCase.call(text);
}
