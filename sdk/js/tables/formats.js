// How Node writes dates and currencies in en-US.

import { DATE_FIELDS, SAMPLE, sampleKey, STYLES, TIME_FIELDS } from "../src/locale/date-options.js";

/**
 * @typedef {object} DateSamples The sample moment as Node writes it, by `sampleKey`.
 * @property {Record<string, string>} styles
 * @property {Record<string, [alone: string, beforeTime: string, beforeZone: string]>} dates
 * @property {Record<string, string>} times
 * @property {string | undefined} cycleOf24 What `hour12: false` means. That differs between releases of Node.
 */

const formatter = (/** @type {object} */ options) => new Intl.DateTimeFormat("en-US", { ...options, timeZone: "UTC" });
const write = (/** @type {object} */ options) => formatter(options).format(SAMPLE);

/** @returns {DateSamples} */
export function dateSamples() {
  const time = { hour: "numeric", minute: "numeric" };
  const timeLength = write(time).length;
  const clocks = { hourCycle: ["h12", "h23"] };
  return {
    styles: tabulate({ ...STYLES, ...clocks }, write),
    dates: tabulate(DATE_FIELDS, (date) => [
      write(date),
      write({ ...date, ...time }).slice(0, -timeLength),
      write({ ...date, timeZoneName: "short" }).slice(0, -"UTC".length),
    ]),
    times: tabulate({ ...TIME_FIELDS, ...clocks }, write),
    cycleOf24: formatter({ ...time, hour12: false }).resolvedOptions().hourCycle,
  };
}

/**
 * What `make` gives for each way to choose among the fields' values.
 * @template T
 * @param {Record<string, unknown[]>} fields
 * @param {(options: Record<string, unknown>) => T} make
 */
function tabulate(fields, make) {
  /** @type {Record<string, unknown>[]} */
  let choices = [{}];
  for (const [name, values] of Object.entries(fields)) {
    choices = choices.flatMap((chosen) => values.map((value) => ({ ...chosen, [name]: value })));
  }
  return Object.fromEntries(choices.map((options) => [sampleKey(fields, options), make(options)]));
}

/**
 * The currencies that are not written as their code with two decimals.
 * @returns {Record<string, [prefix: string, decimals: number]>}
 */
export function currencies() {
  /** @type {ReturnType<typeof currencies>} */
  const found = {};
  const names = new Intl.DisplayNames("en-US", { type: "currency", fallback: "none" });
  // Node's own list leaves out funds, metals and old currencies.
  for (let number = 0; number < 36 ** 3; number++) {
    const currency = number.toString(36).toUpperCase();
    if (!/^[A-Z]{3}$/.test(currency) || !names.of(currency)) continue;
    const [prefix, decimals = ""] = (1).toLocaleString("en-US", { style: "currency", currency }).split(/1\.?/);
    if (prefix !== `${currency}\u00a0` || decimals.length !== 2) found[currency] = [prefix, decimals.length];
  }
  return found;
}
