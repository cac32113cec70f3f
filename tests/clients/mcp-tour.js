// Uses each feature of the `conformance` fixture in one revision. Prints what it saw as JSON.

import { MODERN, connect } from "./mcp-connect.js";

const target = JSON.parse(process.argv[2]);
const canElicit = target.revision >= "2025-06-18";
const forms = [];
const handlers = {
  "sampling/createMessage": () => ({ role: "assistant", content: { type: "text", text: "Paris" }, model: "test" }),
  "roots/list": () => ({ roots: [{ uri: "file:///project" }] }),
};
if (canElicit) {
  handlers["elicitation/create"] = ({ params }) => {
    forms.push(params.message);
    const known = { name: "Ada", color: "green", approved: true };
    const fields = Object.keys(params.requestedSchema.properties);
    return { action: "accept", content: Object.fromEntries(fields.map((field) => [field, known[field]])) };
  };
}
const capabilities = { sampling: {}, roots: {}, ...(canElicit && { elicitation: {} }) };
const { client, notifications, heard } = await connect(target, capabilities, handlers);

const call = (name, args = {}, options = {}) => client.callTool({ name, arguments: args }, options);
const textOf = async (...request) => (await call(...request)).content[0].text;
const typesOf = async (name) => (await call(name)).content.map((block) => block.type);
const uri = "test://watched-resource";
const seen = { revision: client.getNegotiatedProtocolVersion() };

await client.listTools();
seen.mixed = await typesOf("test_multiple_content_types");
seen.audio = await typesOf("test_audio_content");
seen.link = await typesOf("test_resource_link");
seen.sum = await call("test_structured", { a: 2, b: 3 });
seen.mirrored = await textOf("test_custom_headers", { region: " Zürich ", priority: 7 });

seen.resources = (await client.listResources()).resources.map((resource) => resource.uri);
seen.templates = (await client.listResourceTemplates()).resourceTemplates.map((template) => template.uriTemplate);
seen.read = (await client.readResource({ uri: "test://template/42/data" })).contents[0].text;
seen.prompts = (await client.listPrompts()).prompts.length;
const prompt = { name: "test_prompt_with_arguments", arguments: { arg1: "tea", arg2: "coffee" } };
seen.prompt = (await client.getPrompt(prompt)).messages[0].content.text;
const completion = { ref: { type: "ref/prompt", name: prompt.name }, argument: { name: "arg1", value: "par" } };
// 2024-11-05 has the method but no capability to announce it, and this client insists on one.
if (target.revision > "2024-11-05") seen.completions = (await client.complete(completion)).completion.values;

seen.progress = [];
await call("test_tool_with_progress", {}, { onprogress: ({ progress }) => seen.progress.push(progress) });
if (target.revision !== MODERN) await client.setLoggingLevel("info");
const _meta = target.revision === MODERN ? { "io.modelcontextprotocol/logLevel": "info" } : {};
await client.callTool({ name: "test_tool_with_logging", arguments: {}, _meta });
seen.logs = notifications.filter(({ method }) => method === "notifications/message").map(({ params }) => params.data);

if (target.revision === MODERN) await client.listen({ promptsListChanged: true, resourceSubscriptions: [uri] });
else await client.subscribeResource({ uri });
const changes = [heard("resources/updated"), heard("prompts/list_changed")];
await call("test_trigger_resource_update");
await call("test_trigger_prompt_change");
seen.updated = (await Promise.all(changes))[0].uri;

seen.sampled = await textOf("test_input_required_result_sampling");
seen.roots = await textOf("test_input_required_result_list_roots");
seen.asked = await textOf("test_input_required_result_multi_round");
seen.approved = await textOf("test_simple_text");
seen.forms = forms;

console.log(JSON.stringify(seen));
await client.close();
