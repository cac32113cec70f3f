// Numbers, times and text, as people read them.

const INVISIBLE = /[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;
const wholes = new Intl.NumberFormat("en");
const figures = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compacts = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const relatives = new Intl.RelativeTimeFormat("en");

export const count = wholes.format;
export const compact = compacts.format;

/** @param {number} number @param {string} one @param {string} many */
export function plural(number, one, many = `${one}s`) {
  return `${count(number)} ${number === 1 ? one : many}`;
}

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  return `${figures.format((100 * part) / whole)}%`;
}

/** @param {number | null} ms */
export function duration(ms) {
  if (ms === null) return "–";
  if (ms === 0) return "0";
  if (ms < 1) return `${figures.format(ms * 1000)} µs`;
  return ms < 1000 ? `${figures.format(ms)} ms` : `${figures.format(ms / 1000)} s`;
}

/** @param {string} at */
export function day(at) {
  return new Date(at).toLocaleDateString("en", { month: "short", day: "numeric" });
}

/** @param {string} at @param {"short" | "medium"} timeStyle */
export function clock(at, timeStyle = "short") {
  return new Date(at).toLocaleTimeString("en-GB", { timeStyle });
}

/** @param {string} at */
export function moment(at) {
  const isToday = new Date(at).toDateString() === new Date().toDateString();
  return isToday ? clock(at, "medium") : `${day(at)}, ${clock(at, "medium")}`;
}

/** @param {string} at */
export function relative(at) {
  const seconds = (Date.parse(at) - Date.now()) / 1000;
  for (const [unit, size] of /** @type {const} */ ([
    ["day", 86400],
    ["hour", 3600],
    ["minute", 60],
  ])) {
    if (Math.abs(seconds) >= size) return relatives.format(Math.round(seconds / size), unit);
  }
  return seconds > 0 ? "within a minute" : "just now";
}

/**
 * Spells out characters that are invisible or reorder text, and so could disguise a path.
 * @param {string} text
 */
export function unmasked(text) {
  return text.replace(INVISIBLE, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/** The same, for text of several lines. @param {string} text */
export function unmaskedLines(text) {
  return text.replace(/[^\n]+/g, unmasked);
}

/** The lines that are not blank. @param {string} text */
export function lines(text) {
  return text.split("\n").filter((line) => line.trim());
}

/**
 * Splits at commas and white space, but not inside a glob's `{a,b}`.
 * @param {string} text
 * @returns {string[]}
 */
export function words(text) {
  return text.match(/(?:\{[^}]*\}|[^\s,])+/g) ?? [];
}

/** @param {string} text */
export function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/**
 * Indents JSON token by token, since parsing it would round large integers.
 * @param {string} json
 */
export function indented(json) {
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.min(depth, 40))}`;
  return json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (token === "{" || token === "[" || token === ",") return token + newline();
    if (token === "}" || token === "]") return newline() + token;
    return token === ":" ? ": " : token.trim();
  });
}
