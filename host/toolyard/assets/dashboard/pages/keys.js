import { get, post } from "../api.js";
import { ask, tell } from "../dialog.js";
import { h } from "../dom.js";
import { relative, words } from "../format.js";
import { field, input, select } from "../forms.js";
import { icon } from "../icons.js";
import { changed, redraw } from "../router.js";
import { badge, button, empty, heading, prose, table, time } from "../widgets.js";

/** @type {[string, string][]} */
const LIFETIMES = [
  ["1d", "In a day"],
  ["30d", "In 30 days"],
  ["90d", "In 90 days"],
  ["365d", "In a year"],
  ["", "Never"],
];

/** @param {string} name @param {string} token */
function showToken(name, token) {
  const box = input({
    value: token,
    readonly: true,
    class: "mono",
    "aria-label": "Token",
    onfocus: () => box.select(),
  });
  // There is no clipboard on a page that is served without TLS from another machine.
  const copy = button(
    "Copy",
    () => navigator.clipboard.writeText(token).then(() => (copy.textContent = "Copied")),
    "primary",
  );
  tell(
    `The token of ${name}`,
    h("p", {}, prose("Keep it now: it is not shown again. Clients send it as `Authorization: Bearer <token>`.")),
    h("div", { class: "joined" }, box, isSecureContext && copy),
  );
}

function askToCreate() {
  const name = input({ required: true, placeholder: "laptop" });
  const servers = input({ required: true, value: "*" });
  const expires = select(LIFETIMES, "90d");
  const [allow, deny, routes, user, rate] = Array.from({ length: 5 }, () => input());
  const more = [
    field("Allowed tools", allow, "Globs. If there are any, it gets only the tools that match."),
    field("Denied tools", deny, "Globs of the tools that it never gets."),
    field("Routes", routes, "The plugins whose HTTP routes it may use. Tool filters do not cover those."),
    field("User", user, "The user id of its calls; by default, its name."),
    field("Rate limit", rate, "Such as 100/s or 600/min."),
  ];
  ask({
    title: "Create a key",
    verb: "Create",
    body: [
      field("Name", name),
      field("Plugins", servers, "Names, separated by commas. * is every plugin; yard adds the admin tools."),
      field("Expires", expires),
      h("details", {}, h("summary", {}, "More limits"), h("div", { class: "stack" }, more)),
    ],
    async act() {
      const { token } = await post("keys", {
        name: name.value.trim(),
        servers: words(servers.value),
        allow: words(allow.value).length ? words(allow.value) : undefined,
        deny: words(deny.value),
        routes: words(routes.value),
        user: user.value.trim() || undefined,
        expires: expires.value || undefined,
        rate: rate.value.trim() || undefined,
      });
      await redraw();
      showToken(name.value, token);
    },
  });
}

/** @param {Key} key */
function askToRevoke({ name }) {
  ask({
    title: `Revoke ${name}?`,
    verb: "Revoke",
    look: "danger",
    body: h("p", {}, "Clients that use this key are refused from now on. This cannot be undone."),
    act: () => post("keys/revoke", { name }).then(() => changed(`Revoked ${name}`)),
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

/** @type {import("../widgets.js").Column<Key>[]} */
const COLUMNS = [
  ["Name", ({ name, id }) => [h("b", {}, name), h("p", { class: "mono muted" }, id)], "lead"],
  ["User", ({ user }) => user],
  ["Scope", scope],
  ["Expires", expiry],
  ["Last used", ({ lastUsed }) => (lastUsed ? time(lastUsed, relative) : "never")],
  ["", (key) => button("Revoke…", () => askToRevoke(key), "small"), "tight"],
];

export async function keysPage() {
  /** @type {{keys: Key[]}} */
  const { keys } = await get("keys");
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
