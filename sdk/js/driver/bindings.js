// Mends the JavaScript that componentize-js puts between a command and the host.

const HELPERS = `
const $lent = [];
let $view;
function $lend(old, oldSize, align, size) {
  const pointer = $realloc(old, oldSize, align, size);
  if (size > 0) $lent.push(pointer);
  return pointer;
}
function $returned() {
  while ($lent.length > 0) $dealloc($lent.pop());
  $view = dataView($memory);
}
function $lendText(text) {
  if (typeof text !== "string") throw new TypeError("expected a string, received " + typeof text);
  const bytes = TEXT_ENCODER_UTF8.encode(text);
  const len = bytes.length;
  if (len === 0) return { ptr: 1, len };
  const ptr = $lend(0, 0, 1, len);
  new Uint8Array($memory.buffer, ptr, len).set(bytes);
  return { ptr, len };
}
`;

/** @type {[RegExp, (found: string, ...groups: string[]) => string][]} */
const EDITS = [
  // What is passed to the host is freed only when the export returns, so a command would keep every byte that it wrote.
  [/(?<== )\$realloc(?=\(0, 0,)/g, () => "$lend"],
  [/^ *(ret = )?\$import_\S+\(.*\);$/gm, (call) => `${call} $returned();`],
  // A string is also measured by a loop over its characters.
  [/_utf8AllocateAndEncode\((\w+), \$realloc, \$memory\)/g, (_, text) => `$lendText(${text})`],
  // Each field of a result asks whether the memory has grown, which once for the whole result would tell.
  [/dataView\(\$memory\)(?=\.get)/g, () => "$view"],
  // Each call prepares two debug messages, and tends a finalizer for handles that our code drops itself.
  [/^ *_debugLog\('\[Instruction::\w+\][^']*', \{[^}]*\}\);$/gm, () => ""],
  [/^ *finalizationRegistry_import\S+\.(un)?register\(.*\);$/gm, () => ""],
];

/** @param {string} bindings */
export function forCommand(bindings) {
  return EDITS.reduce((code, [pattern, edit]) => code.replace(pattern, edit), bindings) + HELPERS;
}
