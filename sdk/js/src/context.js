// The request in progress.

/** @import { Context, JsonObject } from "../types/index.js" */

import { ToolError } from "./errors.js";
import { host } from "./host.js";
import { encode, messages } from "./results.js";
import { formSchema, passed, validate } from "./schemas.js";

const LONGEST_KEY = 80;

/** @type {Context} */
export const context = {
  get caller() {
    return host().caller();
  },
  get forwardsCredential() {
    return host().forwardsCredential();
  },
  get requestId() {
    return host().requestId();
  },
  get clientCapabilities() {
    return host().clientCapabilities();
  },
  get folders() {
    return host().folders();
  },

  config(schema) {
    const validation = validate(schema, host().config());
    if (validation instanceof Promise) throw new TypeError("the schema of the config must not be async");
    return passed(validation, (problem) => new ToolError(`in toolyard.toml, ${problem}`, "BAD_CONFIG"), "config");
  },

  progress(done, total, message) {
    host().progress(done, total, message);
  },
  log(level, message) {
    host().log(level, typeof message === "object" && !(message instanceof Error) ? encode(message) : String(message));
  },
  listChanged(kind) {
    host().listChanged(kind);
  },
  resourceUpdated(uri) {
    host().resourceUpdated(uri);
  },

  elicit(message, schema, { key = keyOf(message) } = {}) {
    const params = { mode: "form", message, requestedSchema: formSchema(schema) };
    return ask(key, "elicitation/create", params, async (answer) => {
      const validation = await validate(schema, accepted(answer));
      return validation.issues ? undefined : validation.value;
    });
  },

  async elicitUrl(message, url, { key = keyOf(message) } = {}) {
    await ask(key, "elicitation/create", { mode: "url", message, url }, accepted);
  },

  sample(prompt, { key = keyOf(typeof prompt === "string" ? prompt : encode(prompt)), ...options }) {
    return ask(key, "sampling/createMessage", { messages: messages(prompt), ...options }, ({ content }) => {
      const texts = [content].flat().map((block) => block?.text ?? "");
      return content && texts.join("");
    });
  },

  listRoots: () => ask("roots", "roots/list", {}, (answer) => answer.roots),
  ask: (key, method, params) => ask(key, method, params, (answer) => answer),
};

/**
 * Asks, and asks again if `read` can make nothing of the answer.
 * @param {string} key
 * @param {string} method
 * @param {JsonObject} params
 * @param {(answer: JsonObject) => any} read
 */
async function ask(key, method, params, read) {
  const answers = host().answers();
  const value = Object.hasOwn(answers, key) ? await read(answers[key]) : undefined;
  return value ?? host().ask(key, { method, params });
}

/** @param {JsonObject} answer */
function accepted({ action, content }) {
  if (action !== "accept") throw new ToolError("the user chose not to answer", "DECLINED");
  return content ?? {};
}

/** @param {string} text */
function keyOf(text) {
  const characters = [...text];
  if (characters.length <= LONGEST_KEY) return text;
  const hash = characters.reduce((sum, each) => (Math.imul(sum, 31) + (each.codePointAt(0) ?? 0)) >>> 0, 0);
  return `${characters.slice(0, LONGEST_KEY).join("")}-${hash.toString(16)}`;
}
