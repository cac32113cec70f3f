// `Intl.ListFormat` for English, which got and others make as they load. The build puts it in place by name, since a
// global `Intl` would make packages that test for one count on all the rest.

import { unsupported } from "./lacking.js";

export class ListFormat {
  #word;

  constructor(locale = "en", { style = "long", type = "conjunction" } = {}) {
    if (!["en", "en-US"].includes(String(locale)) || style !== "long" || type === "unit") {
      throw unsupported("Intl.ListFormat, except in its long style for `en`,");
    }
    this.#word = type === "disjunction" ? "or" : "and";
  }

  /** @param {Iterable<string>} list */
  format(list) {
    const items = [...list];
    if (items.length < 3) return items.join(` ${this.#word} `);
    return `${items.slice(0, -1).join(", ")}, ${this.#word} ${items.at(-1)}`;
  }
}
