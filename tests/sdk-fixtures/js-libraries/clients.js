// Clients of web APIs. Each is aimed at `url`, and gets one success and one failure or retry where its API has them.

import Anthropic from "@anthropic-ai/sdk";
import { Client as Notion } from "@notionhq/client";
import { WebClient as Slack } from "@slack/web-api";
import axios from "axios";
import { GraphQLClient } from "graphql-request";
import ky from "ky";
import nodeFetch from "node-fetch";
import { Octokit } from "octokit";
import OpenAI from "openai";
import Stripe from "stripe";

const messages = [{ role: "user", content: "Greet me" }];

export const CLIENTS = {
  anthropic(url) {
    const client = new Anthropic({ baseURL: url, apiKey: "key" });
    return client.messages.stream({ model: "a-model", max_tokens: 9, messages }).finalText();
  },

  async axios(url) {
    const client = axios.create({ baseURL: url, timeout: 30_000 });
    const form = new FormData();
    form.append("file", new Blob(["contents"]), "a.txt");
    return [
      (await client.get("/compressed", { params: { q: "a b" } })).data,
      (await client.post("/echo", { a: 1 })).data,
      (await client.post("/echo", new URLSearchParams({ b: "c d" }))).data,
      (await client.post("/echo", form)).data.body.includes('filename="a.txt"'),
      await client.get("/missing").catch((error) => error.response.status),
    ];
  },

  "graphql-request": (url) => new GraphQLClient(`${url}/graphql`).request("query Who { viewer { login } }"),

  async ky(url) {
    return [
      await ky.put(`${url}/busy-once`, { json: { a: 1 } }).json(),
      await ky(`${url}/missing`).catch((error) => error.response.status),
    ];
  },

  "node-fetch": async (url) => (await nodeFetch(`${url}/compressed`)).json(),

  async notion(url) {
    const client = new Notion({ baseUrl: url, auth: "key" });
    return [
      (await client.search({ query: "plans" })).results,
      await client.users.retrieve({ user_id: "nobody" }).catch((error) => error.code),
    ];
  },

  async octokit(url) {
    const client = new Octokit({ baseUrl: url, auth: "key" });
    const repository = { owner: "ada", repo: "engine" };
    return [
      await client.paginate(client.rest.issues.listForRepo, repository, ({ data }) => data.map(({ title }) => title)),
      (await client.rest.issues.create({ ...repository, title: "Third" })).data.title,
      await client.request("GET /missing").catch((error) => error.status),
    ];
  },

  async openai(url) {
    const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: "key" });
    let text = "";
    for await (const { choices } of await client.chat.completions.create({ model: "m", messages, stream: true })) {
      text += choices[0].delta.content;
    }
    const file = await client.files.create({ file: new File(["contents"], "a.txt"), purpose: "batch" });
    return [text, file.body.includes('filename="a.txt"')];
  },

  async slack(url) {
    const client = new Slack("key", { slackApiUrl: `${url}/`, retryConfig: { retries: 0 } });
    return (await client.chat.postMessage({ channel: "C1", text: "Grüße" })).message;
  },

  async stripe(url) {
    const { hostname, port } = new URL(url);
    const client = new Stripe("key", { protocol: "http", host: hostname, port, maxNetworkRetries: 0 });
    return [
      (await client.customers.create({ name: "Ada", metadata: { a: "b" } })).body,
      await client.customers.retrieve("nobody").catch((error) => error.type),
    ];
  },
};
