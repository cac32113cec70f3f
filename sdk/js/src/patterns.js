// Which patterns the host can check. Its engine runs in linear time, and bounds the size of what it compiles.

/**
 * Sizes are estimates, in units of one ASCII character. The host matches UTF-8 byte by byte, so a set that reaches
 * beyond ASCII takes far more room. The host would take about ten times the largest, but the library checks such a
 * pattern anyway, and this size already costs the host some 20 MB.
 */
const SIZE = { ascii: 1, wide: 20, category: 800, largest: 100_000 };
/**
 * The host refuses arguments once their bytes times the pattern's characters and sets, with every repeat written out,
 * pass 200 million. With this many, it still takes a value that fills each of them with four bytes.
 */
const MOST_POSITIONS = 7000;

/** One character, written in a way that JavaScript and the host read alike. */
const CHARACTER = [
  String.raw`[^\\\ud800-\udfff]`,
  // Any punctuation may be escaped but `<` and `>`, which the host would take for the ends of a word.
  String.raw`\\(?:[ -/:;=?@\[-\x60{-~tnvfr]|0(?!\d)|c[A-Za-z]|x[\dA-Fa-f]{2})`,
  String.raw`\\u(?![Dd][89A-Fa-f])(?:[\dA-Fa-f]{4}|\{[\dA-Fa-f]+\})`,
].join("|");
/** A set of characters. Of Unicode's properties, the general categories have the same names in both engines. */
const SET = String.raw`\\[dDwWsS]|\\[pP]\{(?!Cs)[A-Z][a-z]?\}`;
/** A set is never the end of a range, as it is in `[\w-.]`. */
const CLASS_ITEM = new RegExp(`(?:${SET})(?!-.)|(?:${CHARACTER})(?:-(?:${CHARACTER})|(?!-.))`, "gsu");
const TOKEN = new RegExp(
  [
    String.raw`(?<open>\((?:\?:|\?<[A-Za-z_]\w*>|(?!\?)))`,
    String.raw`(?<close>\))`,
    String.raw`(?:[*+?]|\{(?<least>\d+)(?:,(?<most>\d*))?\})\??`,
    String.raw`\[(?<negated>\^?)(?<items>(?:[^\\\]]|\\.)*)\]`,
    String.raw`(?![({])(?<atom>\\[bB]|${SET}|${CHARACTER})`,
  ].join("|"),
  "gsu",
);

/**
 * Whether the host is sure to compile `pattern`, and to run it. Look-around, back-references and syntax that only
 * JavaScript has are not among the tokens.
 * @param {string} pattern
 */
export function hostCompiles(pattern) {
  const tokens = split(pattern, TOKEN);
  if (!tokens) return false;
  return total(tokens, sizeOfToken) <= SIZE.largest && total(tokens, () => 1) <= MOST_POSITIONS;
}

/**
 * The size of a pattern with every repeat written out.
 * @param {RegExpExecArray[]} tokens
 * @param {(groups: Record<string, string>) => number} measure Gives the size of one character, set or class.
 */
function total(tokens, measure) {
  /** @type {number[]} The size so far of each enclosing group. */
  const enclosing = [];
  let size = 0;
  /** The size of what a repetition would repeat. */
  let last = 0;
  for (const { groups = {} } of tokens) {
    const { open, close, least, most, items, atom } = groups;
    if (open) {
      enclosing.push(size);
      size = 0;
    } else if (close) {
      last = size + SIZE.ascii;
      size = last + (enclosing.pop() ?? Infinity);
    } else if (least) {
      size += last * Math.max(Number(most || least) - 1, 0);
    } else if (atom || items !== undefined) {
      last = measure(groups);
      size += last;
    }
  }
  return size;
}

/** @param {Record<string, string>} groups */
function sizeOfToken({ atom, items, negated }) {
  return atom ? sizeOf(atom) : sizeOfClass(items) + (negated ? SIZE.wide : 0);
}

/** @param {string} items What stands between a class's brackets. */
function sizeOfClass(items) {
  return split(items, CLASS_ITEM)?.reduce((sum, [item]) => sum + sizeOf(item), 0) ?? Infinity;
}

/** @param {string} atom */
function sizeOf(atom) {
  if (/^\\[pP]/.test(atom)) return SIZE.category;
  return /^\.$|\\[DWsSux]|[^ -~]/.test(atom) ? SIZE.wide : SIZE.ascii;
}

/**
 * The tokens of `text`, unless some of it is no token.
 * @param {string} text
 * @param {RegExp} token
 */
function split(text, token) {
  const tokens = [...text.matchAll(token)];
  return tokens.map(([written]) => written).join("") === text ? tokens : undefined;
}
