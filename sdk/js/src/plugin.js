/** @import * as Api from "../types/index.js" */

import { Offerings } from "./offerings.js";
import { jsonSchema } from "./schemas.js";
import { matcher } from "./templates.js";

const DESCRIBED = ["title", "description", "icons", "_meta"];

/** @type {WeakMap<object, Offerings>} */
const registry = new WeakMap();

/** @param {any} plugin */
export function offeringsOf(plugin) {
  const offerings = registry.get(plugin);
  if (!offerings) throw new TypeError("expected a `Plugin`; the main module must end with `export default plugin`");
  return offerings;
}

/** @implements {Api.Plugin} */
export class Plugin {
  /** @param {Api.About} about */
  constructor(about = {}) {
    checkKeys("the plugin", about, ["version", "description", "instructions", "wants"]);
    registry.set(this, new Offerings(about));
  }

  /**
   * @param {string} name
   * @param {Api.ToolConfig<any, any>} config
   * @param {Function} handler
   */
  registerTool(name, config, handler) {
    checkKeys(name, config, [...DESCRIBED, "inputSchema", "outputSchema", "annotations", "approval", "longRunning"]);
    const { inputSchema: input, outputSchema: output, annotations, approval, longRunning, ...described } = config;
    const meta = { ...described._meta };
    if (approval) meta["toolyard/approval"] = true;
    if (longRunning) meta["toolyard/long-running"] = true;
    const definition = {
      name,
      ...described,
      inputSchema: jsonSchema(input, "input"),
      outputSchema: output && jsonSchema(output, "output"),
      annotations: { readOnlyHint: false, ...annotations },
      _meta: Object.keys(meta).length > 0 ? meta : undefined,
    };
    offeringsOf(this).add("tool", { definition, handler, input, output });
  }

  /**
   * @param {string} name
   * @param {Api.PromptConfig<any>} config
   * @param {Function} handler
   */
  registerPrompt(name, config, handler) {
    checkKeys(name, config, [...DESCRIBED, "argsSchema", "complete"]);
    const { argsSchema: input, complete, ...described } = config;
    const { properties = {}, required = [] } = jsonSchema(input, "input");
    const args = Object.keys(properties).map((each) => ({
      name: each,
      description: properties[each].description,
      required: required.includes(each),
    }));
    offeringsOf(this).add("prompt", { definition: { name, ...described, arguments: args }, handler, input, complete });
  }

  /**
   * @param {string} name
   * @param {string} uri
   * @param {Api.ResourceConfig} config
   * @param {Function} handler
   */
  registerResource(name, uri, config, handler) {
    checkKeys(name, config, [...DESCRIBED, "mimeType", "complete"]);
    const { complete, ...described } = config;
    const definition = { name, [uri.includes("{") ? "uriTemplate" : "uri"]: uri, ...described };
    offeringsOf(this).add("resource", { definition, handler, complete, match: matcher(uri) });
  }

  /** @param {Api.DynamicTools} tools */
  registerDynamicTools(tools) {
    offeringsOf(this).dynamic = tools;
  }

  /** @param {Offerings["routes"]} handler */
  registerRoutes(handler) {
    offeringsOf(this).routes = handler;
  }

  /** @param {(context: Api.Context) => unknown} handler */
  onInit(handler) {
    offeringsOf(this).inits.push(handler);
  }
}

/**
 * A misspelt `approval` must not pass in silence.
 * @param {string} owner
 * @param {object} config
 * @param {string[]} known
 */
function checkKeys(owner, config, known) {
  const unknown = Object.keys(config).find((key) => !known.includes(key));
  if (unknown)
    throw new TypeError(`${owner} has the unknown option \`${unknown}\`; the options are ${known.join(", ")}`);
}
