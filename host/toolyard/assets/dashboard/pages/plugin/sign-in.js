// Signing in to a remote server, as the operator.

import { get, pluginPath, post } from "../../api.js";
import { ask, closeButton, openInSteps } from "../../dialog.js";
import { h } from "../../dom.js";
import { field, form, input } from "../../forms.js";
import { icon } from "../../icons.js";
import { poll } from "../../refresh.js";
import { changed } from "../../router.js";
import { badge, button, card, failure } from "../../widgets.js";

const POLL_MS = 500;

/** @param {string} name @param {string} address @param {() => void} close */
function steps(name, address, close) {
  // The server named its issuer, so the address is not ours to trust.
  const url = new URL(address);
  if (!/^https?:$/.test(url.protocol)) throw new Error("The issuer's address is not that of a web page.");
  const link = { class: "button primary", href: url.href, target: "_blank", rel: "noopener noreferrer" };
  const pasted = input({ required: true, class: "mono" });
  const advice = "If the host is on another machine, you end on a page that does not load. Paste its address here.";
  const submit = () => post(pluginPath(name, "login", "paste"), { address: pasted.value.trim() });
  return [
    h("p", {}, "Sign in at ", h("code", {}, url.host), " in a new tab. This closes by itself when you are done."),
    h("p", {}, h("a", link, "Open the sign-in page")),
    form(field("Address", pasted, advice), { verb: "Finish", look: "", beside: button("Close", close), submit }),
  ];
}

/** @param {PluginInfo} plugin */
export function signIn({ name }) {
  openInSteps(`Sign in to ${name}`, "Asking the server…", "", async ({ show, close, closed }) => {
    const finish = () => changed(`Signed in to ${name}`).then(close);
    const { url } = await post(pluginPath(name, "login"));
    if (!url) return finish();
    show(steps(name, url, close));
    const ended = new AbortController();
    poll(AbortSignal.any([closed, ended.signal]), POLL_MS, async () => {
      /** @type {{state: "none" | "waiting" | "done" | "failed", problem?: string}} */
      const { state, problem } = await get(pluginPath(name, "login"));
      if (state === "waiting") return;
      ended.abort();
      if (state === "done") await finish();
      else show(failure(problem ?? "The sign-in has ended. Start it again."), closeButton(close));
    });
  });
}

/** @param {PluginInfo} plugin */
function askToSignOut({ name }) {
  ask({
    title: `Sign out of ${name}?`,
    verb: "Sign out",
    look: "danger",
    body: h("p", {}, "Calls that use your sign-in fail until there is a new one. Users' own sign-ins stay."),
    act: () => post(pluginPath(name, "logout")).then(() => changed(`Signed out of ${name}`)),
  });
}

/** @param {SignIn} state */
function whoUsesIt({ is_configured, is_for_each_user }) {
  if (!is_configured) return "The server has not asked for a sign-in.";
  if (!is_for_each_user) return "Every user's calls are made with this one sign-in.";
  return "It lists the tools, and serves calls on stdio and from here. Users with keys sign in for themselves.";
}

/** @param {PluginDetail} plugin */
export function signInCard(plugin) {
  if (!plugin.sign_in) return null;
  const { is_configured, is_signed_in } = plugin.sign_in;
  const state = is_signed_in ? badge("signed in", "good") : badge("not signed in", is_configured ? "warn" : "");
  const actions = [
    button(is_signed_in ? "Sign in again…" : "Sign in…", () => signIn(plugin), "small"),
    is_signed_in && button("Sign out…", () => askToSignOut(plugin), "small"),
  ];
  const words = h("div", {}, h("p", {}, state), h("p", { class: "muted" }, whoUsesIt(plugin.sign_in)));
  const row = h("li", {}, icon("key"), words, h("span", { class: "actions" }, actions));
  return card("Sign-in", null, h("ul", { class: "rows" }, row));
}
