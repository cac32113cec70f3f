// What a plugin wants, what it has and what it was refused.

import { h } from "../../dom.js";
import { relative, unmasked } from "../../format.js";
import { describe, has, held, wanted, wantedSecrets, wantedSettings } from "../../grants.js";
import { icon } from "../../icons.js";
import { href } from "../../router.js";
import { badge, button, card, empty, time } from "../../widgets.js";
import { askForNewGrant, askToGrant, askToRevoke } from "./granting.js";
import { askForSecret, secretsCard } from "./secrets.js";
import { signInCard } from "./sign-in.js";

/** @param {[picture: import("../../icons.js").IconName, words: Child]} description @param {Child} end */
function row([picture, words], end) {
  return h("li", {}, icon(picture), h("div", {}, words), end);
}

/** @param {PluginInfo} plugin @param {Grant} grant */
function offer(plugin, grant) {
  return has(plugin, grant) ? badge("granted") : button("Grant…", () => askToGrant(plugin, grant), "small primary");
}

/** @param {string} text */
const code = (text) => h("code", {}, unmasked(text));

/** @param {PluginInfo} plugin @param {ReturnType<typeof wantedSecrets>[number]} secret */
function secretRow(plugin, { name, to, header, query, format }) {
  const isSet = plugin.grants.secrets?.[name]?.is_set;
  const words = [
    ["The secret ", code(name)],
    to.length > 0 && [", for ", code(to.join(", "))],
    header && [", in the header ", code(header)],
    query && [", in the query parameter ", code(query)],
    format && [", as ", code(format)],
  ];
  const end = isSet ? badge("set") : button("Set…", () => askForSecret(plugin, name), "small primary");
  return row(["lock", words], end);
}

/** @param {PluginInfo} plugin @param {string} key */
function settingRow({ name, lacking }, key) {
  const isLacking = lacking.includes(`config ${key}`) || lacking.includes(`config '${key}'`);
  const link = h("a", { class: "button small primary", href: href(["plugins", name, "settings"]) }, "Settings");
  return row(["lines", ["The setting ", code(key), " in its config"]], isLacking ? link : badge("set"));
}

/** @param {PluginInfo} plugin */
function wantsCard(plugin) {
  const rows = [
    ...wanted(plugin).map((grant) => row(describe(grant), offer(plugin, grant))),
    ...wantedSecrets(plugin).map((secret) => secretRow(plugin, secret)),
    ...wantedSettings(plugin).map((key) => settingRow(plugin, key)),
  ];
  const nothing = plugin.digest
    ? empty("check", "It asks for nothing", "If it is refused something, that shows below.")
    : empty("plugin", "Not known", "A plugin says what it wants once it has loaded.");
  return card("Wants", "its author's request", rows.length ? h("ul", { class: "rows" }, rows) : nothing);
}

/** Grants that only `toolyard.toml` can change. @param {Grants} grants */
function fixedRows({ workspace, post_reads, public: paths = [] }) {
  const where = () => h("span", { class: "muted" }, "set in the config");
  const writable = Object(workspace).write;
  const writing = writable && [", and write ", typeof writable === "string" ? h("code", {}, writable) : "it"];
  return [
    ...(workspace ? [row(["folder", ["Read the workspace", writing]], where())] : []),
    ...(post_reads ? [row(["globe", "Send POST in read-only calls"], where())] : []),
    ...paths.map((path) => row(["globe", ["Serve ", h("code", {}, path), " to anyone"]], where())),
  ];
}

/** @param {PluginInfo} plugin */
function hasCard(plugin) {
  const rows = [
    ...held(plugin).map((grant) =>
      row(
        describe(grant),
        button("Revoke…", () => askToRevoke(plugin, grant), "small"),
      ),
    ),
    ...fixedRows(plugin.grants),
  ];
  const nothing = empty("lock", "No grants", "It has no files, network or database.");
  const add = button("Add a grant", () => askForNewGrant(plugin), "small", icon("plus"));
  return card("Has", add, rows.length ? h("ul", { class: "rows" }, rows) : nothing);
}

/** @param {PluginDetail} plugin */
function denialsCard(plugin) {
  const rows = plugin.denials.map(({ at, message, grant }) => {
    // The button stands in for the command that the message ends with.
    const words = grant ? message.replace(/; allow it with `[^`]*`$/, "") : message;
    return row(
      ["alert", [h("p", {}, unmasked(words)), h("p", { class: "muted" }, time(at, relative))]],
      grant && offer(plugin, grant),
    );
  });
  const nothing = empty(
    "shield",
    "Nothing was refused",
    "When it reaches for something that it lacks, you can grant that here.",
  );
  return card("Recent denials", null, rows.length ? h("ul", { class: "rows" }, rows) : nothing);
}

/** @param {PluginDetail} plugin */
export function accessTab(plugin) {
  const grants = h("div", { class: "columns" }, wantsCard(plugin), hasCard(plugin));
  return [signInCard(plugin), grants, denialsCard(plugin), secretsCard(plugin)];
}
