// The component's exports.

/** @import { About, JsonObject } from "../../types/index.js" */

import { context } from "../context.js";
import { ToolError } from "../errors.js";
import { install } from "../host.js";
import { offeringsOf } from "../plugin.js";
import { encode } from "../results.js";
import { inSourceTerms, ORIGINS } from "../stacks.js";
import { cancelLeftovers } from "./globals.js";
import { imports } from "./imports.js";
import { checkTimeZone, env } from "./node/environment.js";
import { finishBuilding } from "./phase.js";
import { reportRejections, watchRejections } from "./rejections.js";
import { prepare, receive } from "./routes.js";

/** @type {(key: string, question: JsonObject) => void} */
let onQuestion;

const host = {
  ...imports,
  /** @type {import("../host.js").Host["ask"]} */
  ask(key, question) {
    onQuestion(key, question);
    // It never settles, so no `catch` can take a question for a failure and carry on.
    return new Promise(() => {});
  },
};

/**
 * Runs one request to its end, or to the questions that it cannot go on without.
 * @template T
 * @param {() => T | Promise<T>} work
 * @returns {Promise<{ tag: "done", val: T } | { tag: "ask", val: string }>}
 */
function reply(work) {
  return new Promise((resolve, reject) => {
    /** @type {JsonObject | undefined} */
    let questions;
    const end = (/** @type {Function} */ settle, /** @type {unknown} */ outcome) => {
      reportRejections((reason) => log(reason, "a promise was rejected with no handler: "));
      cancelLeftovers();
      settle(outcome);
    };
    onQuestion = (key, question) => {
      // A turn of the event loop lets the other branches of a `Promise.all` reach their questions.
      if (!questions) globalThis.setTimeout(() => end(resolve, { tag: "ask", val: encode(questions) }));
      questions = { ...questions, [key]: question };
    };
    host.isInTransaction = false;
    new Promise((start) => start(work())).then(
      (val) => end(resolve, { tag: "done", val }),
      (error) => end(reject, failure(error)),
    );
  });
}

/**
 * Runs a request that cannot ask.
 * @template T
 * @param {() => T | Promise<T>} work
 */
async function result(work) {
  const outcome = await reply(work);
  if (outcome.tag === "ask") throw failure(new ToolError("only a tool, a prompt or a resource can ask a question"));
  return outcome.val;
}

/** @param {any} error */
function failure(error) {
  if (error instanceof ToolError) return { code: String(error.code), message: error.message };
  log(error, "");
  return { code: "TOOL_ERROR", message: describe(error) };
}

/**
 * Writes an error and its causes to stderr, which only the operator reads: a logged message may reach the client too.
 * @param {any} error
 * @param {string} opening
 */
function log(error, opening) {
  const origins = JSON.parse(Reflect.get(globalThis, ORIGINS));
  const seen = new Set();
  for (let each = error; seen.size === 0 || (each !== undefined && !seen.has(each)); each = each?.cause) {
    const text = `${seen.size ? "caused by " : opening}${describe(each)}\n${each?.stack ?? ""}`;
    console.error(inSourceTerms(text, origins));
    seen.add(each);
  }
}

/** @param {unknown} thrown */
function describe(thrown) {
  return typeof thrown !== "object" || thrown instanceof Error ? String(thrown) : encode(thrown);
}

/**
 * Runs last during the build.
 * @param {unknown} plugin
 * @param {About} project What package.json says.
 */
export function serve(plugin, project) {
  const offerings = offeringsOf(plugin);
  const description = encode({ ...project, ...offerings.about });
  install(host);
  finishBuilding();
  watchRejections();
  return {
    tools: {
      listTools: () => result(() => offerings.listTools()),
      /** @type {(name: string, json: string) => unknown} */
      callTool: (name, json) => reply(() => offerings.callTool(name, json)),
    },
    about: { describe: () => description },
    lifecycle: {
      init: () =>
        result(() => {
          checkTimeZone(env.TZ);
          return offerings.init();
        }),
    },
    resources: {
      listResources: () => offerings.listResources(),
      /** @type {(name: string, uri: string) => unknown} */
      readResource: (name, uri) => reply(() => offerings.readResource(name, uri)),
    },
    prompts: {
      listPrompts: () => offerings.listPrompts(),
      /** @type {(name: string, json: string) => unknown} */
      getPrompt: (name, json) => reply(() => offerings.getPrompt(name, json)),
    },
    completions: { complete: (/** @type {string} */ json) => result(() => offerings.complete(json)) },
    incomingHandler: {
      /** @type {(incoming: unknown, out: unknown) => Promise<void>} */
      async handle(incoming, out) {
        const answering = result(async () => prepare(await offerings.routes(receive(incoming), context)));
        const answer = await answering.catch(() => prepare(new Response(null, { status: 500 })));
        answer(out);
      },
    },
  };
}
