// Dates in en-US and UTC. Node wrote a sample for each choice of options, and a date's fields replace the sample's.

/** @import { DateSamples } from "../../tables/formats.js" */

import { DATES } from "../../tables/index.js";
import { DATE_FIELDS, sampleKey, STYLES, TIME_FIELDS } from "./date-options.js";
import { checkLocale, choice, refuseOptions, unsupported } from "./options.js";

const MONTHS = "January February March April May June July August September October November December".split(" ");
const WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const CLOCKS = { hourCycle: ["h12", "h23"] };
const DEFAULT_DATE = { year: "numeric", month: "numeric", day: "numeric" };
const DEFAULT_TIME = { hour: "numeric", minute: "numeric", second: "numeric" };

/** @type {DateSamples | undefined} */
let table;
/** @returns {DateSamples} */
const samples = () => (table ??= JSON.parse(DATES));

/**
 * @param {"toLocaleString" | "toLocaleDateString" | "toLocaleTimeString"} name
 * @param {Date} date
 * @param {unknown} [locales]
 * @param {Record<string, any>} [options]
 */
export function formatDate(name, date, locales, options = {}) {
  if (Number.isNaN(date.getTime())) return "Invalid Date";
  checkLocale(name, locales);
  if (options.timeZone !== undefined && !/^(?:etc\/)?utc$/i.test(options.timeZone)) {
    throw unsupported(name, `the time zone \`${options.timeZone}\``, "use UTC");
  }
  refuseOptions(name, options, { calendar: "gregory", numberingSystem: "latn", era: undefined, dayPeriod: undefined });
  let cycle = choice(name, options, "hourCycle", CLOCKS.hourCycle);
  if (options.hour12 !== undefined) cycle = options.hour12 ? "h12" : String(samples().cycleOf24);
  const fraction = choice(name, options, "fractionalSecondDigits", [undefined, 1, 2, 3]);

  /** @type {Record<string, unknown>} */
  const chosen = { hourCycle: cycle === "h12" ? "h12" : "h23", fractionalSecondDigits: fraction && 3 };
  for (const [key, values] of Object.entries({ ...STYLES, ...DATE_FIELDS, ...TIME_FIELDS })) {
    chosen[key] ??= choice(name, options, key, /** @type {unknown[]} */ (values));
  }
  const sample = chosen.dateStyle || chosen.timeStyle ? styledSample(name, chosen) : sampleOfFields(name, chosen);
  const fields = replacements(date, cycle, fraction);
  return sample.replace(/\d+|[a-z]+/gi, (word) => fields[word] ?? word);
}

/**
 * @param {string} name
 * @param {Record<string, unknown>} chosen
 */
function styledSample(name, chosen) {
  const excluded = Object.keys({ ...DATE_FIELDS, ...TIME_FIELDS });
  if (name === "toLocaleDateString") excluded.push("timeStyle");
  if (name === "toLocaleTimeString") excluded.push("dateStyle");
  const clash = excluded.find((key) => chosen[key]);
  if (clash) throw new TypeError(`${name}() cannot take \`${clash}\` with these options`);
  return samples().styles[sampleKey({ ...STYLES, ...CLOCKS }, chosen)];
}

/**
 * @param {string} name
 * @param {Record<string, unknown>} chosen
 */
function sampleOfFields(name, chosen) {
  const hasDate = () => Object.keys(DATE_FIELDS).some((key) => chosen[key]);
  const hasTime = () => Boolean(chosen.hour || chosen.minute || chosen.second || chosen.fractionalSecondDigits);
  if (name === "toLocaleString" && !hasDate() && !hasTime()) Object.assign(chosen, DEFAULT_DATE, DEFAULT_TIME);
  if (name === "toLocaleDateString" && !hasDate()) Object.assign(chosen, DEFAULT_DATE);
  if (name === "toLocaleTimeString" && !hasTime()) Object.assign(chosen, DEFAULT_TIME);
  // Node has a way of its own for each time with a gap in it, and for each date with a part of a time.
  const present = [chosen.hour, chosen.minute, chosen.second, chosen.fractionalSecondDigits].map((field) =>
    field ? "x" : "-",
  );
  if (!(hasDate() ? /^x*-*$/ : /^-?x+-*$/).test(present.join(""))) {
    throw unsupported(name, "a time that leaves out its hour, or a field between two others");
  }

  const time = samples().times[sampleKey({ ...TIME_FIELDS, ...CLOCKS }, chosen)];
  if (!hasDate()) return time;
  const [alone, beforeTime, beforeZone] = samples().dates[sampleKey(DATE_FIELDS, chosen)];
  const isUsualTime = chosen.minute && !chosen.fractionalSecondDigits && !chosen.timeZoneName;
  if (hasTime() && !isUsualTime && !(chosen.year || chosen.month || chosen.day)) {
    throw unsupported(name, "this time after a weekday alone", "add the `day`");
  }
  if (hasTime()) return beforeTime + time;
  if (!chosen.timeZoneName) return alone;
  return beforeZone + (chosen.timeZoneName === "short" ? "UTC" : "Coordinated Universal Time");
}

/**
 * What takes the place of each word of a sample.
 * @param {Date} date
 * @param {string} cycle
 * @param {number} [fraction]
 * @returns {Record<string, string>}
 */
function replacements(date, cycle, fraction) {
  const [month, weekday, hours] = [MONTHS[date.getUTCMonth()], WEEKDAYS[date.getUTCDay()], date.getUTCHours()];
  // The year before 1 is 1 BC.
  const year = Math.max(date.getUTCFullYear(), 1 - date.getUTCFullYear());
  const hour = { h12: hours % 12 || 12, h24: hours || 24 }[cycle] ?? hours;
  const numbers = [year % 100, date.getUTCMonth() + 1, date.getUTCDate(), hour];
  numbers.push(date.getUTCMinutes(), date.getUTCSeconds());
  /** @type {Record<string, string>} */
  const fields = {
    2001: `${year}`,
    789: `${date.getUTCMilliseconds()}`.padStart(3, "0").slice(0, fraction),
    February: month,
    Feb: month.slice(0, 3),
    F: month[0],
    Saturday: weekday,
    Sat: weekday.slice(0, 3),
    S: weekday[0],
    AM: hours < 12 ? "AM" : "PM",
  };
  for (const [index, number] of numbers.entries()) {
    fields[index + 1] = `${number}`;
    fields[`0${index + 1}`] = `${number}`.padStart(2, "0");
  }
  return fields;
}
