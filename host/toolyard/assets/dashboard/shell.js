// The frame around every page.

import { connection, post } from "./api.js";
import { toast } from "./dialog.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { keysPage } from "./pages/keys.js";
import { logsPage } from "./pages/logs.js";
import { overviewPage } from "./pages/overview.js";
import { pluginPage } from "./pages/plugin.js";
import { pluginsPage } from "./pages/plugins.js";
import { receiptsPage } from "./pages/receipts.js";
import { tryPage } from "./pages/try.js";
import { href, startRouting } from "./router.js";
import { switchTheme } from "./theme.js";
import { button, notice } from "./widgets.js";

/** @type {[path: string, title: string, import("./icons.js").IconName, (visit: Visit) => Promise<Child>][]} */
const SECTIONS = [
  ["", "Overview", "chart", overviewPage],
  ["plugins", "Plugins", "plugin", (visit) => (visit.path[1] ? pluginPage(visit) : pluginsPage(visit))],
  ["try", "Try a tool", "play", tryPage],
  ["receipts", "Receipts", "receipt", receiptsPage],
  ["keys", "Keys", "key", keysPage],
  ["logs", "Logs", "lines", logsPage],
];

function signOut() {
  post("sign-out").then(
    () => connection.dispatchEvent(new Event("signed-out")),
    (error) => toast(error.message),
  );
}

function outage() {
  const banner = h("div", { class: "outage", role: "alert", hidden: true });
  banner.append(notice("warn", "The host does not answer, so this page may be out of date."));
  connection.addEventListener("unreachable", () => (banner.hidden = false));
  connection.addEventListener("reachable", () => (banner.hidden = true));
  return banner;
}

/** @param {Session} session */
export function shell({ home, version }) {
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
    h("div", {}, outage(), outlet),
  );
}
