import { get, post } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { relative } from "../format.js";
import { icon } from "../icons.js";
import { changed, redrawOnChange } from "../router.js";
import { badge, button, empty, heading, table, time } from "../widgets.js";
import { askToCreate } from "./keys/creating.js";

const HOUR_MS = 3_600_000;

/** @param {Key} key */
function askToRevoke({ id, name }) {
  ask({
    title: `Revoke ${name}?`,
    verb: "Revoke",
    look: "danger",
    body: h("p", {}, "Clients that use this key are refused from now on. This cannot be undone."),
    act: () => post("keys/revoke", { id }).then(() => changed(`Revoked ${name}`)),
  });
}

/** @param {Key} key */
function scope({ servers, tools, routes, rate }) {
  const limits = [
    tools?.allow && `only ${tools.allow.join(", ") || "no tools"}`,
    tools?.deny?.length && `never ${tools.deny.join(", ")}`,
    routes?.length && `routes of ${routes.join(", ")}`,
    rate && `at most ${rate}`,
  ];
  const names = servers.map((server) => (server === "*" ? "every plugin" : server));
  return [names.join(", "), h("p", { class: "muted" }, limits.filter(Boolean).join(" · "))];
}

/** @param {Key} key */
function expiry({ expires, hasExpired }) {
  if (!expires) return "never";
  return hasExpired ? badge("expired") : time(expires, relative);
}

/** A use is saved at most once an hour, so the last one may be later than this says. @param {Key} key */
function lastUse({ lastUsed }) {
  if (!lastUsed) return "never";
  const hours = Math.ceil((Date.now() - Date.parse(lastUsed)) / HOUR_MS);
  if (hours > 48) return relative(lastUsed);
  return hours > 1 ? `in the last ${hours} hours` : "in the last hour";
}

/** @type {import("../widgets.js").Column<Key>[]} */
const COLUMNS = [
  ["Name", ({ name, id }) => [h("b", {}, name), h("p", { class: "mono muted" }, id)], "lead"],
  ["User", ({ user }) => user],
  ["Scope", scope],
  ["Expires", expiry],
  ["Last used", lastUse],
  ["", (key) => button("Revoke…", () => askToRevoke(key), "small"), "tight"],
];

/** @param {Visit} visit */
export async function keysPage({ signal }) {
  /** @type {{keys: Key[]}} */
  const answer = await get("keys");
  const { keys } = answer;
  redrawOnChange(signal, "keys", answer);
  const nothing = empty(
    "key",
    "No keys",
    "Create one for each client that connects over HTTP. Clients on stdio need none.",
  );
  return [
    heading(
      "Keys",
      "Callers over HTTP need one. No key opens this dashboard.",
      button("Create a key", askToCreate, "primary", icon("plus")),
    ),
    h("section", { class: "card" }, keys.length ? table(COLUMNS, keys) : nothing),
  ];
}
