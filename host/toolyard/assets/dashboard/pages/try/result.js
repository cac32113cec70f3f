// A call's result and receipt.

import { h } from "../../dom.js";
import { indented, isJson } from "../../format.js";
import { href } from "../../router.js";
import { badge, card, effectsBadge, facts, listing, notice, prose, time } from "../../widgets.js";

/** @param {NonNullable<ToolResult["content"]>[number]} block */
function contentBlock(block) {
  const { type, text, data, mimeType = "" } = block;
  if (type === "text" && typeof text === "string") return listing(isJson(text) ? indented(text) : text, "Text");
  if (type === "image" && /^image\/(png|jpeg|gif|webp)$/.test(mimeType)) {
    return h("img", { src: `data:${mimeType};base64,${data}`, alt: "The image that the tool returned" });
  }
  return listing(JSON.stringify(block, null, 2), "Content");
}

/** The host's `{"error":{"code","message"}}`, if the result is one. @param {ToolResult} result */
function errorOf({ isError, content }) {
  const text = content?.[0]?.text ?? "";
  const error = isError && isJson(text) && JSON.parse(text)?.error;
  return typeof error?.code === "string" && typeof error.message === "string" ? error : null;
}

/** @param {Receipt} receipt */
function receiptCard(receipt) {
  const about = facts({
    Request: h("span", { class: "mono" }, receipt.request_id),
    Action: receipt.action,
    Effects: effectsBadge(receipt),
    Caller: receipt.caller,
    At: time(receipt.at),
    Digest: receipt.digest && h("span", { class: "mono" }, receipt.digest),
  });
  const link = h("a", { href: href(["receipts"], { q: receipt.request_id }) }, "Find it in the journal");
  return card("Receipt", link, h("div", { class: "padded" }, about));
}

/** @param {string} json The result @param {string} server */
export function resultCards(json, server) {
  /** @type {ToolResult} */
  const result = JSON.parse(json);
  const error = errorOf(result);
  const review =
    ["PERMISSION_DENIED", "SIGN_IN_REQUIRED"].includes(error?.code) &&
    h("a", { href: href(["plugins", server, "access"]) }, "Review its access");
  const body = error
    ? notice("bad", h("b", {}, error.code), h("p", {}, prose(error.message)), review)
    : result.content?.map(contentBlock);
  const whole = h("details", {}, h("summary", {}, "The whole result"), listing(indented(json), "The whole result"));
  const receipt = result._meta?.["toolyard/receipt"];
  return [
    card("Result", badge(result.isError ? "error" : "ok"), h("div", { class: "padded stack" }, body, whole)),
    receipt && receiptCard(receipt),
  ];
}
