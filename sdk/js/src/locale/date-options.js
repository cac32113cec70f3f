// The options for dates that a plugin has. tables/formats.js has Node write one moment with each choice of them.

/** Each of its fields has another number, so a written sample shows where each field goes and in what form. */
export const SAMPLE = Date.UTC(2001, 1, 3, 4, 5, 6, 789);

const NUMBERS = [undefined, "numeric", "2-digit"];
const NAMES = ["long", "short", "narrow"];
const LENGTHS = [undefined, "full", "long", "medium", "short"];

export const STYLES = { dateStyle: LENGTHS, timeStyle: LENGTHS };
export const DATE_FIELDS = {
  weekday: [undefined, ...NAMES],
  year: NUMBERS,
  month: [...NUMBERS, ...NAMES],
  day: NUMBERS,
};
export const TIME_FIELDS = {
  hour: NUMBERS,
  minute: NUMBERS,
  second: NUMBERS,
  fractionalSecondDigits: [undefined, 3],
  timeZoneName: [undefined, "short", "long"],
};

/**
 * @param {Record<string, unknown[]>} fields
 * @param {Record<string, unknown>} options
 */
export function sampleKey(fields, options) {
  return Object.entries(fields)
    .map(([name, values]) => values.indexOf(options[name]))
    .join("");
}
