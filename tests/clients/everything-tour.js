// Uses all that the reference server has, directly or through a host that puts `prefix` before its names.
// Prints what it saw as JSON, without what differs between two runs or what each hop adds for itself.

import { setTimeout } from "node:timers/promises";

import { MODERN, connect } from "./mcp-connect.js";

const target = JSON.parse(process.argv[2]);
const { prefix = "", root } = target;
const isModern = target.revision === MODERN;
// The tool that compresses would otherwise download its default URL.
const DATA = "data:text/plain,Plant%20tulips";
const CALLS = {
  echo: [{ message: 'naïve "🦀"\r\n\ndata: x' }],
  "get-annotated-message": [{ messageType: "error", includeImage: true }, { messageType: "debug" }],
  "get-env": [{}],
  "get-resource-links": [{ count: 2 }, {}],
  "get-resource-reference": [{}, { resourceType: "Blob", resourceId: 2 }, { resourceId: 0.5 }],
  "get-roots-list": [{}],
  "get-structured-content": [{ location: "Chicago" }],
  "get-sum": [{ a: 0.1, b: 2 }],
  "get-tiny-image": [{}],
  "gzip-file-as-resource": [
    { name: "linked.gz", data: DATA },
    { name: "whole.gz", data: DATA, outputType: "resource" },
  ],
  "simulate-research-query": [{ topic: "python", ambiguous: true }],
  "toggle-simulated-logging": [{}, {}],
  "toggle-subscriber-updates": [{}, {}],
  "trigger-elicitation-request": [{}],
  "trigger-long-running-operation": [{ duration: 0.3, steps: 3 }],
  "trigger-sampling-request": [{ prompt: "The capital of France?" }],
  "trigger-url-elicitation": [{ url: "https://example.com/consent", elicitationId: "consent-1" }],
};
const PROMPTS = {
  "simple-prompt": [{}],
  "args-prompt": [{ city: "Köln" }, { city: "Austin", state: "Texas" }],
  "completable-prompt": [{ department: "Sales", name: "Eve" }],
  "resource-prompt": [
    { resourceType: "Text", resourceId: "3" },
    { resourceType: "Blob", resourceId: "4" },
  ],
};

const questions = [];
const handlers = {
  "roots/list": () => ({ roots: [{ uri: root }] }),
  "sampling/createMessage": ({ params }) => {
    questions.push(params);
    return { role: "assistant", content: { type: "text", text: "Paris" }, model: "test" };
  },
  "elicitation/create": ({ params: { message, url, requestedSchema } }) => {
    questions.push({ message, url, requestedSchema });
    if (url) return { action: "accept" };
    const content = requestedSchema.properties.name ? { name: "Ada" } : { interpretation: "snake" };
    return { action: "accept", content };
  },
};
const capabilities = { sampling: {}, roots: {}, elicitation: { form: {}, url: {} } };
const { client, notifications, heard } = await connect(target, capabilities, handlers);

const unprefixed = (item) => ({ ...item, name: item.name.slice(prefix.length) });
const own = (items) => items.filter(({ name }) => name.startsWith(prefix)).map(unprefixed);
const byName = (items) => Object.fromEntries(own(items).map((item) => [item.name, item]));
const read = (uri) => client.readResource({ uri });
const progress = [];

async function call(tool, args, _meta) {
  const params = { name: prefix + tool.name, arguments: args, _meta };
  if (tool.execution?.taskSupport === "required") {
    const messages = await Array.fromAsync(client.experimental.tasks.callToolStream(params));
    return messages.at(-1).result;
  }
  // The newer client reports its own rounds of questions as progress too, with no total.
  const options = { onprogress: (report) => report.total && progress.push(report) };
  return isModern ? client.callTool(params, options) : client.callTool(params, undefined, options);
}

async function each(keys, use) {
  const found = {};
  for (const key of keys) found[key] = await use(key).catch((error) => ({ thrown: error.message }));
  return found;
}

const seen = { instructions: client.getInstructions() };
seen.tools = byName((await client.listTools()).tools);
seen.resources = byName((await client.listResources()).resources);
seen.templates = byName((await client.listResourceTemplates()).resourceTemplates);
seen.prompts = byName((await client.listPrompts()).prompts);

seen.results = await each(Object.keys(seen.tools), (name) =>
  Array.fromAsync(CALLS[name], (args) => call(seen.tools[name], args)),
);
seen.results["get-env"] = JSON.parse(seen.results["get-env"][0].content[0].text).GREETING;
seen.questions = questions;
// A client drops a report that it reads together with the result.
seen.progress = progress.slice(0, 2);

const links = Object.values(seen.results).flat().flatMap((result) => result.content ?? []);
const uris = [
  ...Object.values(seen.resources).map(({ uri }) => uri),
  ...Object.values(seen.templates).map(({ uriTemplate }) => uriTemplate.replace("{resourceId}", "7")),
  ...links.filter(({ type }) => type === "resource_link").map(({ uri }) => uri),
];
seen.contents = await each(uris, read);
seen.laterResources = byName((await client.listResources(undefined, { cacheMode: "bypass" })).resources);

seen.messages = await each(Object.keys(seen.prompts), (name) =>
  Array.fromAsync(PROMPTS[name], (args) => client.getPrompt({ name: prefix + name, arguments: args })),
);
const complete = (ref, name, value) =>
  client.complete({ ref, argument: { name, value }, context: { arguments: { department: "Sales" } } });
const completeAll = (ref, names) =>
  each(names, (name) => Array.fromAsync(["", "E", "1"], (value) => complete(ref, name, value)));
const argumentsOf = (name) => seen.prompts[name].arguments?.map((argument) => argument.name) ?? [];
seen.completions = {
  ...(await each(Object.keys(seen.prompts), (name) =>
    completeAll({ type: "ref/prompt", name: prefix + name }, argumentsOf(name)),
  )),
  ...(await each(Object.keys(seen.templates), (name) =>
    completeAll({ type: "ref/resource", uri: seen.templates[name].uriTemplate }, ["resourceId"]),
  )),
};

const briefly = (promise) => Promise.race([promise, setTimeout(12_000, "nothing", { ref: false })]);
const toggle = (name, _meta) => call({ name }, {}, _meta);
if (isModern) await client.listen({ resourceSubscriptions: [uris[0]] });
else await client.subscribeResource({ uri: uris[0] });
const update = heard("resources/updated");
await toggle("toggle-subscriber-updates");
seen.update = await briefly(update);
await toggle("toggle-subscriber-updates");

// The server picks each message's level at random.
if (!isModern) await client.setLoggingLevel("debug");
notifications.length = 0;
const message = heard("message");
const startLogging = () =>
  toggle("toggle-simulated-logging", isModern ? { "io.modelcontextprotocol/logLevel": "debug" } : undefined);
await startLogging();
// From 2026-07-28 on a message must come before its call's answer, and over HTTP the server sends them on two streams.
for (let tries = 0; isModern && tries < 50 && !notifications.some(({ params }) => params?.data); tries++) {
  await toggle("toggle-simulated-logging");
  await startLogging();
}
await briefly(message);
seen.logged = notifications.some(({ params }) => params?.data?.toLowerCase().startsWith(params.level));
await toggle("toggle-simulated-logging");

const steady = (text) =>
  text.replace(/created at [^"]+/, "created").replace(/session (undefined|[\da-f-]{36})/, "session");
function tidy(key, value) {
  if (["_meta", "resultType", "ttlMs", "cacheScope"].includes(key) || (key === "isError" && !value)) return undefined;
  if (typeof value !== "string") return value;
  return steady(key === "blob" ? atob(value) : value);
}
console.log(JSON.stringify(seen, tidy));
await client.close();
