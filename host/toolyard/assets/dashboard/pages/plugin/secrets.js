import { pluginPath, post } from "../../api.js";
import { ask } from "../../dialog.js";
import { h } from "../../dom.js";
import { words } from "../../format.js";
import { field, input } from "../../forms.js";
import { icon } from "../../icons.js";
import { changed } from "../../router.js";
import { badge, button, card, empty, notice } from "../../widgets.js";

/** @param {Secret} secret */
function source({ env, file, forward }) {
  return forward ? "Taken from the caller" : env || file ? `Read from ${env ?? file}` : "Stored in the home";
}

/**
 * Where a secret goes is never filled in from what the plugin wants.
 * @param {PluginInfo} plugin
 * @param {string} [known]
 */
export function askForSecret(plugin, known) {
  const bound = known ? plugin.grants.secrets?.[known] : undefined;
  const name = input({ value: known, required: true, readonly: Boolean(known) });
  const value = input({ type: "password", required: true, autocomplete: "new-password", autofocus: Boolean(known) });
  const to = input({ value: bound?.to?.join(", "), required: !bound?.hand_over, placeholder: "api.example.com" });
  const header = input({ value: bound?.header, placeholder: "Authorization" });
  const query = input({ value: bound?.query });
  const format = input({ value: bound?.format });
  const handsOver = input({ type: "checkbox", checked: bound?.hand_over });
  handsOver.addEventListener("input", () => (to.required = !handsOver.checked));
  const isFromElsewhere = bound && (bound.env || bound.file || bound.forward);
  ask({
    title: `Set a secret for ${plugin.name}`,
    verb: "Save",
    replacing: "Replace it",
    body: [
      isFromElsewhere && notice("warn", `${source(bound)} at present. A value that you save here takes its place.`),
      field("Name", name),
      field("Value", value, "It is never shown here again."),
      field("Sent to", to, "Hosts or origins, separated by commas. Each also needs a grant."),
      h("div", { class: "pair" }, field("Header", header), field("Or query parameter", query)),
      field("Format", format, "{} stands for the value. By default Bearer {}, or {} with a name of your own."),
      plugin.runtime !== "remote" &&
        field("Hand it to the program", handsOver, "It then holds the secret, wherever its env or args name it."),
    ],
    async act(replace) {
      await post(pluginPath(plugin.name, "secret"), {
        name: name.value,
        value: value.value,
        to: words(to.value),
        header: header.value.trim(),
        query: query.value.trim(),
        format: format.value,
        hand_over: handsOver.checked,
        replace: replace || Boolean(bound),
      });
      await changed(`Saved ${name.value}`);
    },
  });
}

/** @param {PluginInfo} plugin @param {string} name */
function askToRemove(plugin, name) {
  ask({
    title: `Remove ${name}?`,
    verb: "Remove",
    look: "danger",
    body: h("p", {}, `Requests from ${plugin.name} will go without it, and a stored value is deleted.`),
    act: () => post(pluginPath(plugin.name, "secret"), { name, remove: true }).then(() => changed(`Removed ${name}`)),
  });
}

/** @param {Secret} secret */
function route(secret) {
  const { to = [], header = "Authorization", query, hand_over } = secret;
  const sent = to.length > 0 && `sent to ${to.join(", ")} as ${query ? `the query parameter ${query}` : header}`;
  return [source(secret), sent, hand_over && "handed to the program"].filter(Boolean).join(", and ");
}

/** @param {PluginInfo} plugin */
export function secretsCard(plugin) {
  const rows = Object.entries(plugin.grants.secrets ?? {}).map(([name, secret]) => {
    const title = h("p", {}, h("b", { class: "mono" }, name), " ", badge(secret.is_set ? "set" : "not set"));
    const actions = [
      button("Replace…", () => askForSecret(plugin, name), "small"),
      button("Remove…", () => askToRemove(plugin, name), "small"),
    ];
    return h(
      "li",
      {},
      icon("lock"),
      h("div", {}, title, h("p", { class: "muted" }, route(secret))),
      h("span", { class: "actions" }, actions),
    );
  });
  const nothing = empty(
    "key",
    "No secrets",
    "The host adds a secret to the plugin's requests. The plugin never holds it.",
  );
  const add = button("Add a secret", () => askForSecret(plugin), "small", icon("plus"));
  return card("Secrets", add, rows.length ? h("ul", { class: "rows" }, rows) : nothing);
}
