// The engine is built without ICU. It has no `normalize`, and its other functions for locales ignore their arguments.

import { localeLowerCase, localeUpperCase, lowerCase } from "../locale/casing.js";
import { compare } from "../locale/collation.js";
import { formatDate } from "../locale/dates.js";
import { normalize } from "../locale/normalize.js";
import { formatNumber } from "../locale/numbers.js";
import { define } from "./define.js";

/** @typedef {[locales?: unknown, options?: Record<string, any>]} Settings */

/** @param {unknown} receiver */
function textOf(receiver) {
  if (receiver === undefined || receiver === null) throw new TypeError(`a string's method was called on ${receiver}`);
  return `${receiver}`;
}

define(String.prototype, {
  normalize(form = "NFC") {
    return normalize(textOf(this), `${form}`);
  },
  localeCompare(/** @type {unknown} */ other, /** @type {Settings} */ ...settings) {
    return compare(textOf(this), `${other}`, settings[0], settings[1]);
  },
  toLowerCase() {
    return lowerCase(textOf(this));
  },
  toLocaleLowerCase(/** @type {unknown} */ locales) {
    return localeLowerCase(textOf(this), locales);
  },
  toLocaleUpperCase(/** @type {unknown} */ locales) {
    return localeUpperCase(textOf(this), locales);
  },
});

for (const name of /** @type {const} */ (["toLocaleString", "toLocaleDateString", "toLocaleTimeString"])) {
  define(Date.prototype, {
    [name](/** @type {Settings} */ ...settings) {
      return formatDate(name, this, ...settings);
    },
  });
}

for (const { prototype } of [Number, BigInt]) {
  define(prototype, {
    toLocaleString(/** @type {Settings} */ ...settings) {
      return formatNumber(Reflect.apply(prototype.valueOf, this, []), ...settings);
    },
  });
}

for (const prototype of [Array.prototype, Object.getPrototypeOf(Uint8Array.prototype)]) {
  define(prototype, {
    toLocaleString(/** @type {Settings} */ ...settings) {
      return Array.from(this, (/** @type {any} */ item) => item?.toLocaleString(...settings)).join(",");
    },
  });
}
