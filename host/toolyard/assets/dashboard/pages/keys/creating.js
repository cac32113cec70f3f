// The dialog that creates a key, and shows what it will reach.

import { post } from "../../api.js";
import { ask, tell } from "../../dialog.js";
import { h } from "../../dom.js";
import { plural, words } from "../../format.js";
import { field, input, preview, select } from "../../forms.js";
import { redraw } from "../../router.js";
import { button, notice, prose, warnings } from "../../widgets.js";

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

/** @param {KeyReach["servers"][number]} server */
function toolsOf({ name, reads, writes }) {
  /** @type {(verb: string, tools: string[]) => Child} */
  const line = (verb, tools) => tools.length > 0 && h("p", {}, verb, h("span", { class: "mono" }, tools.join(", ")));
  const sizes = `: ${plural(reads.length, "read")}, ${plural(writes.length, "write")}`;
  return h("details", {}, h("summary", {}, h("b", {}, name), sizes), line("Writes: ", writes), line("Reads: ", reads));
}

/** @param {KeyReach} reach */
function reachInWords({ servers, warnings: problems }) {
  const total = servers.reduce((sum, { reads, writes }) => sum + reads.length + writes.length, 0);
  const summary = h("b", {}, `As things are now, it will reach ${total ? plural(total, "tool") : "no tools"}.`);
  return [warnings(problems), notice(total ? "" : "warn", summary, servers.map(toolsOf))];
}

export function askToCreate() {
  const name = input({ required: true, placeholder: "laptop" });
  const servers = input({ required: true, value: "*" });
  const expires = select(LIFETIMES, "90d");
  const [allow, deny, routes, user, rate] = Array.from({ length: 5 }, () => input());
  const scope = () => ({
    servers: words(servers.value),
    allow: words(allow.value).length ? words(allow.value) : undefined,
    deny: words(deny.value),
  });
  const more = [
    field("Routes", routes, "The plugins whose HTTP routes it may use. Tool filters do not cover those."),
    field("User", user, "The user id of its calls; by default, its name."),
    field("Rate limit", rate, "Such as 100/s or 600/min."),
  ];
  ask({
    title: "Create a key",
    verb: "Create",
    body: [
      h("div", { class: "pair" }, field("Name", name), field("Expires", expires)),
      field("Plugins", servers, "Names, separated by commas. * is every plugin; yard adds the admin tools."),
      h(
        "div",
        { class: "pair" },
        field("Allowed tools", allow, "Globs. If there are any, it gets only the tools that match."),
        field("Denied tools", deny, "Globs of the tools that it never gets."),
      ),
      preview("What it will reach", [servers, allow, deny], () => post("keys/preview", scope()).then(reachInWords)),
      h("details", {}, h("summary", {}, "More limits"), h("div", { class: "stack" }, more)),
    ],
    async act() {
      const { token } = await post("keys", {
        name: name.value.trim(),
        ...scope(),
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
