// The dialogs that grant and revoke. Each says exactly what will change before it does.

import { pluginPath, post } from "../../api.js";
import { ask } from "../../dialog.js";
import { fill, h } from "../../dom.js";
import { field, input, select } from "../../forms.js";
import { ANY_FOLDER, describe } from "../../grants.js";
import { icon } from "../../icons.js";
import { changed } from "../../router.js";

/** @typedef {{fields: Child, read: () => Grant}} Draft */

/** @param {Grant} grant */
function statement(grant) {
  const [picture, words] = describe(grant);
  return h("div", { class: "notice statement" }, icon(picture), h("div", {}, words));
}

/** @param {{guest?: string | null, write: boolean}} [wish] @returns {Draft} */
function folderDraft(wish) {
  const host = input({ required: true, placeholder: "~/notes" });
  const guest = input({ value: wish?.guest });
  const write = input({ type: "checkbox", checked: wish?.write });
  return {
    fields: [
      field("Folder", host, "An existing folder on the host's machine."),
      !wish && field("Seen as", guest, "The path that the plugin uses, if not the same."),
      field("Let it write", write),
    ],
    read: () => ({
      kind: "dir",
      host: host.value.trim() || ANY_FOLDER,
      guest: guest.value || undefined,
      write: write.checked,
    }),
  };
}

/**
 * @param {string} label
 * @param {boolean} required
 * @param {string} hint
 * @param {(text: string) => Grant} make
 * @param {string} [value]
 * @returns {Draft}
 */
function textDraft(label, required, hint, make, value) {
  const control = input({ required, value });
  return { fields: field(label, control, hint), read: () => make(control.value.trim()) };
}

/** @param {string} [wish] */
function callsDraft(wish) {
  const hint = "A glob such as github-*, or * for all. It gets only those that its caller may use.";
  return textDraft("Tools", true, hint, (tools) => ({ kind: "calls", tools }), wish);
}

/** @type {Record<string, () => Draft>} */
const DRAFTS = {
  "A folder": folderDraft,
  "A host on the network": () =>
    textDraft("Host", true, "api.example.com or *.example.com over HTTPS, or a full origin.", (host) => ({
      kind: "net",
      host,
    })),
  "A database": () =>
    textDraft("SQLite file or PostgreSQL URL", false, "Leave it blank for a database of its own.", (file) => ({
      kind: "sql",
      file: file || undefined,
    })),
  "Another plugin's database": () =>
    textDraft("Plugin", true, "The plugin whose database it shares.", (plugin) => ({ kind: "shared_sql", plugin })),
  "The client's model": () => ({ fields: null, read: () => ({ kind: "sampling" }) }),
  "Other plugins' tools": callsDraft,
};

/** @param {PluginInfo} plugin @param {Child} fields @param {() => Grant} read */
function confirmGrant({ name }, fields, read) {
  const summary = h("div", {}, statement(read()));
  const oninput = () => fill(summary, statement(read()));
  ask({
    title: `Grant ${name} access`,
    verb: "Grant",
    body: h("div", { class: "stack", oninput }, fields, h("p", {}, `${name} will be able to:`), summary),
    replacing: "Replace what it has",
    act: (replace) => post(pluginPath(name, "grant"), { grant: read(), replace }).then(() => changed("Granted")),
  });
}

/** The operator chooses a folder, and may narrow a glob. @param {Grant} grant @returns {Draft} */
function draftOf(grant) {
  if (grant.kind === "dir" && grant.host === ANY_FOLDER) return folderDraft(grant);
  return grant.kind === "calls" ? callsDraft(grant.tools) : { fields: null, read: () => grant };
}

/**
 * For a grant that the plugin asked for or was refused.
 * @param {PluginInfo} plugin
 * @param {Grant} grant
 */
export function askToGrant(plugin, grant) {
  const draft = draftOf(grant);
  const caution = h("p", { class: "muted" }, "The plugin chose this. Grant it only if you expect it to need it.");
  confirmGrant(plugin, [caution, draft.fields], draft.read);
}

/** @param {PluginInfo} plugin */
export function askForNewGrant(plugin) {
  const kind = select(Object.keys(DRAFTS).map((label) => [label, label]));
  let draft = DRAFTS[kind.value]();
  const fields = h("div", { class: "stack" }, draft.fields);
  kind.addEventListener("input", () => fill(fields, (draft = DRAFTS[kind.value]()).fields));
  confirmGrant(plugin, [field("Kind", kind), fields], () => draft.read());
}

/** @param {PluginInfo} plugin @param {Grant} shown */
export function askToRevoke({ name }, shown) {
  // The page never has the whole of a database's URL, so it cannot name that.
  const grant = shown.kind === "postgres" ? { kind: "sql" } : shown;
  ask({
    title: "Revoke this grant?",
    verb: "Revoke",
    look: "danger",
    body: [h("p", {}, `${name} will no longer be able to:`), statement(shown)],
    act: () => post(pluginPath(name, "grant"), { grant, revoke: true }).then(() => changed("Revoked")),
  });
}
