// The findings of the security check.

import { get } from "../../api.js";
import { fill, h } from "../../dom.js";
import { keepingFocus } from "../../focus.js";
import { plural } from "../../format.js";
import { icon } from "../../icons.js";
import { poll } from "../../refresh.js";
import { href } from "../../router.js";
import { badge, button, card, empty, failure, prose } from "../../widgets.js";

const SEVERITIES = ["error", "warning", "note"];
const POLL_MS = 60_000;

/** @param {Finding} finding */
function findingRow({ severity, server, message, fix }) {
  return h(
    "li",
    {},
    badge(severity),
    h("div", {}, h("p", {}, prose(message)), h("p", { class: "muted" }, prose(fix))),
    server && h("a", { class: "button small", href: href(["plugins", server]) }, `Open ${server}`),
  );
}

/** @param {{findings: Finding[]}} check */
function findingsList({ findings }) {
  if (!findings.length)
    return empty("shield", "Nothing to fix", "Listeners, file modes, grants, keys and plugins all passed.");
  const sorted = findings.toSorted((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));
  return h("ul", { class: "rows findings" }, sorted.map(findingRow));
}

/**
 * The findings are at the foot of the page, so its head says when some matter.
 * @param {{findings: Finding[]}} check
 * @param {HTMLElement} list
 */
function findingsShortcut({ findings }, list) {
  const serious = findings.filter(({ severity }) => severity !== "note").length;
  return serious > 0 && button(plural(serious, "security finding"), () => list.scrollIntoView(), "warn", icon("alert"));
}

/** @param {AbortSignal} signal */
export function securityCheck(signal) {
  const [list, shortcut] = [h("div", {}, h("p", { class: "padded muted" }, "Checking…")), h("div")];
  const element = card("Security check", null, list);
  async function update() {
    const check = await get("security");
    keepingFocus(() => {
      fill(list, findingsList(check));
      fill(shortcut, findingsShortcut(check, element));
    });
  }
  update().catch((error) => fill(list, h("div", { class: "padded" }, failure(error))));
  poll(signal, POLL_MS, update);
  return { element, shortcut };
}
