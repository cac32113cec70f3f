// A plugin's tools, prompts and resources, and how each answers the host.

/** @import { About, Completers, Context, DynamicTools, JsonObject, Schema } from "../types/index.js" */

import { context } from "./context.js";
import { ToolError } from "./errors.js";
import { encode, isToolResult, messages, resourceResult, toolResult } from "./results.js";
import { passed, validate } from "./schemas.js";

/**
 * @typedef {object} Item
 * @property {JsonObject} definition
 * @property {Function} handler
 * @property {Schema} [input]
 * @property {Schema} [output]
 * @property {Completers} [complete]
 * @property {(uri: string) => Record<string, string> | undefined} [match]
 */

const invalidArguments = (/** @type {string} */ problem) => new ToolError(problem, "INVALID_ARGUMENTS");
const invalidOutput = (/** @type {string} */ problem) => new TypeError(`the result fails its schema: ${problem}`);

export class Offerings {
  /** @type {Record<"tool" | "prompt" | "resource", Map<string, Item>>} */
  #items = { tool: new Map(), prompt: new Map(), resource: new Map() };
  /** @type {((context: Context) => unknown)[]} */
  inits = [];
  /** @type {DynamicTools | undefined} */
  dynamic;
  /** @type {(request: Request, context: Context) => Response | Promise<Response>} */
  routes = () => new Response(null, { status: 404 });

  /** @param {About} about */
  constructor(about) {
    this.about = about;
  }

  /**
   * @param {"tool" | "prompt" | "resource"} kind
   * @param {Item} item
   */
  add(kind, item) {
    const { name } = item.definition;
    if (typeof item.handler !== "function") throw new TypeError(`the ${kind} \`${name}\` needs a config and a handler`);
    if (this.#items[kind].has(name)) throw new Error(`there is already a ${kind} called \`${name}\``);
    this.#items[kind].set(name, item);
  }

  async init() {
    for (const init of this.inits) await init(context);
  }

  async listTools() {
    const tools = [...this.#definitions("tool"), ...((await this.dynamic?.list(context)) ?? [])];
    return encode({ tools, ttlMs: this.dynamic?.refreshMs });
  }

  /**
   * @param {string} name
   * @param {string} json
   */
  async callTool(name, json) {
    if (this.dynamic && !this.#items.tool.has(name)) {
      return toolResult(await this.dynamic.call(name, JSON.parse(json), context));
    }
    const { handler, input, output } = this.#find("tool", name);
    const value = await handler(await parse(input, JSON.parse(json), invalidArguments), context);
    if (!output) return toolResult(value);
    if (!isToolResult(value)) return toolResult(await parse(output, value, invalidOutput));
    // A whole result is passed on as it is, but the host does not know every rule of a library's schema.
    if (!value.isError && value.structuredContent !== undefined) {
      await parse(output, value.structuredContent, invalidOutput);
    }
    return toolResult(value);
  }

  listPrompts() {
    return encode({ prompts: this.#definitions("prompt") });
  }

  /**
   * @param {string} name
   * @param {string} json
   */
  async getPrompt(name, json) {
    const { handler, input } = this.#find("prompt", name);
    const value = await handler(await parse(input, JSON.parse(json), invalidArguments), context);
    return encode(value.messages ? { ...value, messages: messages(value.messages) } : { messages: messages(value) });
  }

  listResources() {
    const all = this.#definitions("resource");
    return encode({ resources: all.filter((each) => each.uri), resourceTemplates: all.filter((each) => !each.uri) });
  }

  /**
   * @param {string} name
   * @param {string} uri
   */
  async readResource(name, uri) {
    const { definition, handler, match } = this.#find("resource", name);
    const variables = match?.(uri);
    if (!variables) throw new ToolError(uri, "NOT_FOUND");
    return encode(resourceResult(uri, definition, await handler(uri, variables, context)));
  }

  /** @param {string} json */
  async complete(json) {
    const { kind, name, argument, value, arguments: chosen } = JSON.parse(json);
    const completers = this.#items[kind === "prompt" ? "prompt" : "resource"].get(name)?.complete ?? {};
    return encode(Object.hasOwn(completers, argument) ? await completers[argument](value, chosen ?? {}) : []);
  }

  /** @param {"tool" | "prompt" | "resource"} kind */
  #definitions(kind) {
    return [...this.#items[kind].values()].map((item) => item.definition);
  }

  /**
   * @param {"tool" | "prompt" | "resource"} kind
   * @param {string} name
   */
  #find(kind, name) {
    const item = this.#items[kind].get(name);
    if (!item) throw new ToolError(`there is no ${kind} \`${name}\``, "NOT_FOUND");
    return item;
  }
}

/**
 * @param {Schema | undefined} schema
 * @param {unknown} value
 * @param {(problem: string) => Error} fail
 */
function parse(schema, value, fail) {
  const validation = validate(schema, value);
  return validation instanceof Promise ? validation.then((done) => passed(done, fail)) : passed(validation, fail);
}
