// Walks a syntax tree, and changes the code that it was read from.

/** @typedef {[node: { start: number, end: number }, text: string]} Edit */

/**
 * Every node, each given its `parent`.
 * @param {any} tree An ESTree.
 */
export function allNodes(tree) {
  const nodes = [tree];
  for (const node of nodes) {
    for (const key in node) {
      const value = node[key];
      if (key === "parent" || typeof value !== "object" || value === null) continue;
      for (const child of Array.isArray(value) ? value : [value]) {
        if (typeof child?.type !== "string") continue;
        child.parent = node;
        nodes.push(child);
      }
    }
  }
  return nodes;
}

/**
 * `code`, with each edit's text in the place of its node.
 * @param {string} code
 * @param {Edit[]} edits
 */
export function edited(code, edits) {
  let [changed, copied] = ["", 0];
  for (const [{ start, end }, text] of edits.sort((a, b) => a[0].start - b[0].start)) {
    changed += code.slice(copied, start) + text;
    copied = end;
  }
  return changed + code.slice(copied);
}
