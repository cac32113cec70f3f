// The build's half of `\p{…}`, which src/unicode.js explains.

import { MAKE_REGEXP, PROPERTIES } from "../src/unicode.js";

/**
 * `code`, changed so that the Unicode properties which it names work. Every line keeps its number.
 * @param {string} code
 * @param {(code: string) => object} parse Gives an ESTree.
 */
export function withUnicodeProperties(code, parse) {
  const escapes = [...new Set(code.match(/\\[pP]\{[\w=]+\}/g))].filter(isKnown);
  if (escapes.length === 0) return code;
  const everything = everyCharacter();
  const properties = Object.fromEntries(escapes.map((escape) => [escape, ranges(escape, everything)]));
  // Modules that run before the SDK has set its stand-in get the engine's own.
  let changed = `globalThis.${PROPERTIES} = ${JSON.stringify(properties)}; globalThis.${MAKE_REGEXP} = RegExp;`;
  let copied = 0;
  for (const { start, end } of callees(parse(code))) {
    changed += code.slice(copied, start) + MAKE_REGEXP;
    copied = end;
  }
  return changed + code.slice(copied);
}

/** @param {string} escape */
function isKnown(escape) {
  try {
    new RegExp(escape, "u");
    return true;
  } catch {
    return false;
  }
}

function everyCharacter() {
  let text = "";
  for (let point = 0; point <= 0x10ffff; point++) {
    if (point < 0xd800 || point > 0xdfff) text += String.fromCodePoint(point);
  }
  return text;
}

/**
 * The characters that Node matches with `escape`, as the inside of a class.
 * @param {string} escape
 * @param {string} everything
 */
function ranges(escape, everything) {
  const written = (/** @type {string | undefined} */ character) => `\\u{${character?.codePointAt(0)?.toString(16)}}`;
  const runs = everything.match(new RegExp(`${escape}+`, "gu")) ?? [];
  return runs.map((run) => `${written(run)}-${written([...run.slice(-2)].at(-1))}`).join("");
}

/**
 * Where each call of `RegExp` names it, in order.
 * @param {object} tree
 * @returns {{ start: number, end: number }[]}
 */
function callees(tree) {
  const found = [];
  /** @type {any[]} */
  const pending = [tree];
  while (pending.length > 0) {
    const node = pending.pop();
    if (node.callee?.name === "RegExp") found.push(node.callee);
    for (const child of Object.values(node)) {
      if (typeof child === "object" && child !== null) pending.push(child);
    }
  }
  return found.sort((a, b) => a.start - b.start);
}
