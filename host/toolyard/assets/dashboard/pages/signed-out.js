import { h } from "../dom.js";

export function signedOut() {
  document.title = "Sign in · Toolyard";
  return h(
    "main",
    { class: "card gate stack" },
    h("div", { class: "brand" }, h("img", { src: "logo.svg", alt: "" }), "Toolyard"),
    h("h1", {}, "Sign in from your terminal"),
    h("p", {}, "Run this on the machine that has the home, and open the link that it prints."),
    h("pre", {}, "toolyard dashboard"),
    h("p", { class: "muted" }, "A link works once. The dashboard can change grants, so no MCP key opens it."),
  );
}
