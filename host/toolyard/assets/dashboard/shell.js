// The frame around every page.

import { connection, post } from "./api.js";
import { banners } from "./banners.js";
import { toast } from "./dialog.js";
import { h } from "./dom.js";
import { forgetDrafts } from "./drafts.js";
import { icon } from "./icons.js";
import { approvalsPage } from "./pages/approvals.js";
import { keysPage } from "./pages/keys.js";
import { logsPage } from "./pages/logs.js";
import { overviewPage } from "./pages/overview.js";
import { pluginPage } from "./pages/plugin.js";
import { pluginsPage } from "./pages/plugins.js";
import { receiptsPage } from "./pages/receipts.js";
import { tasksPage } from "./pages/tasks.js";
import { tryPage } from "./pages/try.js";
import { href, startRouting } from "./router.js";
import { switchTheme } from "./theme.js";
import { button, messageOf } from "./widgets.js";

/** @type {[path: string, title: string, import("./icons.js").IconName, (visit: Visit) => Promise<Child>][]} */
const SECTIONS = [
  ["", "Overview", "chart", overviewPage],
  ["plugins", "Plugins", "plugin", (visit) => (visit.path[1] ? pluginPage(visit) : pluginsPage(visit))],
  ["try", "Try a tool", "play", tryPage],
  ["approvals", "Approvals", "check", approvalsPage],
  ["tasks", "Tasks", "clock", tasksPage],
  ["receipts", "Receipts", "receipt", receiptsPage],
  ["keys", "Keys", "key", keysPage],
  ["logs", "Logs", "lines", logsPage],
];

async function signOut() {
  try {
    await post("sign-out");
  } catch (error) {
    return toast(messageOf(error));
  }
  forgetDrafts();
  connection.dispatchEvent(new Event("signed-out"));
}

/** @param {Session} session @param {AbortSignal} signal Is aborted when the session ends. */
export function shell({ home, version }, signal) {
  const links = SECTIONS.map(([path, title, picture]) => h("a", { href: href([path]) }, icon(picture), title));
  const outlet = h("main", { class: "stack" });
  startRouting(outlet, (visit) => {
    const current = SECTIONS.findIndex(([path]) => path === visit.path[0]);
    links.forEach((link, index) => (link.ariaCurrent = index === current ? "page" : null));
    if (current < 0) throw new Error("There is no such page. Choose one from the menu.");
    return SECTIONS[current][3](visit);
  });
  return h(
    "div",
    { class: "shell" },
    button("Skip to content", () => outlet.querySelector("h1")?.focus(), "skip"),
    h(
      "aside",
      { class: "sidebar" },
      h("div", { class: "brand" }, h("img", { src: "logo.svg", alt: "" }), "Toolyard"),
      h("nav", { "aria-label": "Sections" }, links),
      h(
        "footer",
        {},
        button("Switch theme", switchTheme, "quiet", icon("theme")),
        button("Sign out", signOut, "quiet", icon("exit")),
        h("p", { title: home }, `Home: ${home.split(/[/\\]/).findLast(Boolean)}`, h("br"), `Version ${version}`),
      ),
    ),
    h("div", {}, banners(signal), outlet),
  );
}
