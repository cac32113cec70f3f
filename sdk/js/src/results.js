// What handlers return, as MCP has it.

/** @import { Message, ResourceConfig, ToolResult } from "../types/index.js" */

const BLOCKS = ["text", "image", "audio", "resource", "resource_link"];

/** @param {Uint8Array} bytes */
function toBase64(bytes) {
  let binary = "";
  // In pieces, since each byte is an argument.
  for (let start = 0; start < bytes.length; start += 8192) {
    binary += String.fromCharCode(...bytes.subarray(start, start + 8192));
  }
  return btoa(binary);
}

/**
 * @this {any}
 * @param {string} key
 * @param {unknown} value
 */
function simplify(key, value) {
  // A Buffer's own `toJSON` has run by now, so the original is looked at.
  if (this[key] instanceof Uint8Array) return toBase64(this[key]);
  if (value instanceof Set) return [...value];
  if (value instanceof Map) return Object.fromEntries(value);
  return typeof value === "bigint" ? String(value) : value;
}

/**
 * JSON text, in which bytes are base64 and a bigint is a string.
 * @param {unknown} value
 */
export const encode = (value) => JSON.stringify(value, simplify);

/**
 * @param {any} value
 * @returns {value is ToolResult}
 */
export function isToolResult(value) {
  return Array.isArray(value?.content) && value.content.every((/** @type {any} */ each) => BLOCKS.includes(each?.type));
}

/**
 * A `CallToolResult`, as JSON text.
 * @param {unknown} value
 * @returns {string}
 */
export function toolResult(value) {
  if (typeof value === "string") return `{"content":[{"type":"text","text":${JSON.stringify(value)}}]}`;
  // A model takes `null` from a tool that returns nothing for a failure.
  if (value === undefined) return toolResult("done");
  const json = encode(value);
  if (isToolResult(value)) return json;
  const text = json.startsWith('"') ? json : JSON.stringify(json);
  return `{"content":[{"type":"text","text":${text}}]${json.startsWith("{") ? `,"structuredContent":${json}` : ""}}`;
}

/** @param {string | Message[]} prompt */
export function messages(prompt) {
  const turns = typeof prompt === "string" ? [{ role: "user", content: prompt }] : prompt;
  return turns.map(({ role, content }) => ({
    role,
    content: typeof content === "string" ? { type: "text", text: content } : content,
  }));
}

/**
 * A `ReadResourceResult`. MCP Apps read `_meta` from the contents, so those that have none get the resource's.
 * @param {string} uri
 * @param {ResourceConfig} resource
 * @param {any} value
 */
export function resourceResult(uri, { mimeType, _meta }, value) {
  if (Array.isArray(value?.contents) && value.contents.every((/** @type {any} */ each) => each?.uri)) {
    const withMeta = (/** @type {any} */ each) => (each.uri === uri ? { ...each, _meta: each._meta ?? _meta } : each);
    return { ...value, contents: value.contents.map(withMeta) };
  }
  if (value === undefined) throw new TypeError(`the handler of ${uri} returned nothing`);
  if (value instanceof Uint8Array) {
    return { contents: [{ uri, mimeType: mimeType ?? "application/octet-stream", blob: value, _meta }] };
  }
  const [usual, text] = typeof value === "string" ? ["text/plain", value] : ["application/json", encode(value)];
  return { contents: [{ uri, mimeType: mimeType ?? usual, text, _meta }] };
}
