// The characters that Node knows, and their properties.

export function everyCharacter() {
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
export function ranges(escape, everything) {
  const written = (/** @type {string | undefined} */ character) => `\\u{${character?.codePointAt(0)?.toString(16)}}`;
  const runs = everything.match(new RegExp(`${escape}+`, "gu")) ?? [];
  return runs.map((run) => `${written(run)}-${written([...run.slice(-2)].at(-1))}`).join("");
}
