// Mends the JavaScript that componentize-js puts between a command and the host.

const LENDING = `
const $lent = [];
function $lend(old, oldSize, align, size) {
  const pointer = $realloc(old, oldSize, align, size);
  if (size > 0) $lent.push(pointer);
  return pointer;
}
function $reclaim() {
  while ($lent.length > 0) $dealloc($lent.pop());
}
`;

/**
 * The bindings free what they pass to the host only when the export returns, so a command would keep every byte that it
 * ever wrote. Each call also prepares two debug messages, and tends a finalizer for handles that our code drops itself.
 * @param {string} bindings
 */
export function forCommand(bindings) {
  const mended = bindings
    .replace(/^ *_debugLog\('\[Instruction::\w+\][^']*', \{[^}]*\}\);$/gm, "")
    .replace(/^ *finalizationRegistry_import\S+\.(un)?register\(.*\);$/gm, "")
    .replace(/(?<== )\$realloc(?=\(0, 0,)|(?<=Encode\(\w+, )\$realloc/g, () => "$lend")
    .replace(/^ *(ret = )?\$import_\S+\(.*\);$/gm, (call) => `${call} $reclaim();`);
  return mended + LENDING;
}
