// Numbers in en-US.

import { CURRENCIES } from "../../tables/index.js";
import { checkLocale, choice, refuseOptions, unsupported } from "./options.js";

const NAME = "toLocaleString";
const FIXED = {
  numberingSystem: "latn",
  currencySign: "standard",
  roundingIncrement: 1,
  roundingMode: "halfExpand",
  roundingPriority: "auto",
  trailingZeroDisplay: "auto",
};
const COMPACT = { short: ["", "K", "M", "B", "T"], long: ["", " thousand", " million", " billion", " trillion"] };

/**
 * A number is rounded as it is written, so 1.005 becomes 1.01, where `toFixed` gives 1.00.
 * @typedef {object} Decimal
 * @property {string} digits They have no zero at either end, so zero has none.
 * @property {number} point How many of them stand before the point. It may lie outside them.
 */

/**
 * @typedef {object} Precision
 * @property {(point: number) => number} most How many digits to keep, counted from the first that is not zero.
 * @property {(point: number) => number} decimals The fewest digits to show after the point.
 */

/** @type {Record<string, [prefix: string, decimals: number]> | undefined} */
let currencies;

/**
 * @param {number | bigint} value
 * @param {unknown} [locales]
 * @param {Record<string, any>} [options]
 */
export function formatNumber(value, locales, options = {}) {
  checkLocale(NAME, locales);
  refuseOptions(NAME, options, FIXED);
  const style = choice(NAME, options, "style", ["decimal", "percent", "currency"]);
  const isCompact = choice(NAME, options, "notation", ["standard", "compact"]) === "compact";
  const length = choice(NAME, options, "compactDisplay", /** @type {const} */ (["short", "long"]));
  if (isCompact && style !== "decimal" && (style === "percent" || length === "long")) {
    throw unsupported(NAME, `this compact notation with \`style: "${style}"\``);
  }
  if (options.currency !== undefined && !/^[a-z]{3}$/i.test(options.currency)) {
    throw new RangeError(`Invalid currency code : ${options.currency}`);
  }
  const [prefix, decimals] = style === "currency" ? currency(options) : ["", style === "percent" ? 0 : undefined];
  const precision = precisionOf(options, decimals, isCompact);
  const percent = style === "percent" ? "%" : "";
  const isNegative = value < 0 || Object.is(value, -0);
  if (typeof value === "number" && !Number.isFinite(value)) {
    const word = Number.isNaN(value) ? "NaN" : "∞";
    return sign(options, isNegative, word === "NaN") + prefix.trimEnd() + word + percent;
  }

  const exact = toDecimal(value, percent ? 2 : 0);
  const [rounded, thousands] = isCompact ? compact(exact, precision) : [round(exact, precision), 0];
  const { digits, point } = rounded;
  const whole = digits.slice(0, Math.max(point, 0)).padEnd(point, "0");
  const fraction = ("0".repeat(Math.max(-point, 0)) + digits.slice(Math.max(point, 0))).padEnd(
    precision.decimals(point),
    "0",
  );
  const start = grouped(whole.padStart(count(options, "minimumIntegerDigits", 1, 21) ?? 1, "0"), options, isCompact);
  const number = fraction ? `${start}.${fraction}` : start;
  return sign(options, isNegative, digits === "") + prefix + number + COMPACT[length][thousands] + percent;
}

/**
 * @param {Record<string, any>} options
 * @returns {[prefix: string, decimals: number]}
 */
function currency(options) {
  if (options.currency === undefined) throw new TypeError("Currency code is required with currency style.");
  const code = `${options.currency}`.toUpperCase();
  currencies ??= JSON.parse(CURRENCIES);
  const [symbol, decimals] = currencies?.[code] ?? [`${code}\u00a0`, 2];
  return [choice(NAME, options, "currencyDisplay", ["symbol", "code"]) === "code" ? `${code}\u00a0` : symbol, decimals];
}

/**
 * @param {Record<string, any>} options
 * @param {number | undefined} decimals How many the style has, if it has a fixed number.
 * @param {boolean} isCompact
 * @returns {Precision}
 */
function precisionOf(options, decimals, isCompact) {
  if (options.minimumSignificantDigits !== undefined || options.maximumSignificantDigits !== undefined) {
    const fewest = count(options, "minimumSignificantDigits", 1, 21) ?? 1;
    const most = count(options, "maximumSignificantDigits", fewest, 21) ?? 21;
    return { most: () => most, decimals: (point) => fewest - point };
  }
  const fewest = count(options, "minimumFractionDigits", 0, 100);
  const given = count(options, "maximumFractionDigits", fewest ?? 0, 100);
  if (isCompact && fewest === undefined && given === undefined) {
    return { most: (point) => Math.max(point, 2), decimals: () => 0 };
  }
  const most = given ?? Math.max(decimals ?? 3, fewest ?? 0);
  return { most: (point) => point + most, decimals: () => fewest ?? Math.min(decimals ?? 0, most) };
}

/**
 * @param {Record<string, any>} options
 * @param {string} key
 * @param {number} least
 * @param {number} most
 */
function count(options, key, least, most) {
  if (options[key] === undefined) return undefined;
  const value = Number(options[key]);
  if (!(value >= least && value <= most)) throw new RangeError(`${key} value is out of range.`);
  return Math.floor(value);
}

/**
 * @param {number | bigint} value
 * @param {number} shift The power of ten to multiply it by.
 */
function toDecimal(value, shift) {
  const [mantissa, exponent = 0] = (typeof value === "bigint" ? `${value}` : value.toExponential()).split("e");
  const [whole, fraction = ""] = mantissa.replace("-", "").split(".");
  return decimal(whole + fraction, whole.length + Number(exponent) + shift);
}

/** @type {(digits: string, point: number) => Decimal} */
function decimal(digits, point) {
  const trimmed = digits.replace(/0+$/, "");
  return { digits: trimmed, point: trimmed ? point : 1 };
}

/** @type {(number: Decimal, precision: Precision) => Decimal} */
function round({ digits, point }, precision) {
  const length = precision.most(point);
  const kept = digits.slice(0, Math.max(length, 0));
  if (!(digits[length] >= "5")) return decimal(kept, point);
  const raised = `${BigInt(kept) + 1n}`;
  return decimal(raised, point + raised.length - kept.length);
}

/**
 * The rounded number of thousands, millions and so on, and which of those it counts.
 * @type {(number: Decimal, precision: Precision) => [Decimal, number]}
 */
function compact({ digits, point }, precision) {
  const thousandsAt = (/** @type {number} */ at) => Math.min(Math.max(Math.floor((at - 1) / 3), 0), 4);
  const scaled = (/** @type {number} */ by) => round({ digits, point: point - 3 * by }, precision);
  // Rounding may carry 999,999 into the millions.
  const thousands = thousandsAt(scaled(thousandsAt(point)).point + 3 * thousandsAt(point));
  return [scaled(thousands), thousands];
}

/**
 * @param {string} whole
 * @param {Record<string, any>} options
 * @param {boolean} isCompact
 */
function grouped(whole, options, isCompact) {
  const grouping = choice(NAME, options, "useGrouping", ["auto", "always", "min2", true, false]);
  const needsFive = grouping === "min2" || (grouping === "auto" && isCompact);
  if (!grouping || (needsFive && whole.length < 5)) return whole;
  return whole.replace(/\B(?=(?:\d{3})+$)/g, ",");
}

/**
 * @param {Record<string, any>} options
 * @param {boolean} isNegative
 * @param {boolean} isZero
 */
function sign(options, isNegative, isZero) {
  const display = choice(NAME, options, "signDisplay", ["auto", "always", "exceptZero", "negative", "never"]);
  if (display === "never" || (isZero && (display === "exceptZero" || display === "negative"))) return "";
  if (isNegative) return "-";
  return display === "always" || display === "exceptZero" ? "+" : "";
}
