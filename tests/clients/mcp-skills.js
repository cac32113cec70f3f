// Lists a host's skills with npm's client, which verifies each file as it reads it. Prints what it read as JSON.

import { SkillsClient } from "@modelcontextprotocol/client/ext/skills";
import { MODERN, connect } from "./mcp-connect.js";

const { client } = await connect({ ...JSON.parse(process.argv[2]), revision: MODERN });
const skills = new SkillsClient(client);
const seen = {};
for (const { uri } of (await skills.list()).skills) {
  const { skill } = await skills.get(uri);
  const files = {};
  for (const file of skill.resources) files[file.uri] = (await skills.read(skill, file.uri)).bytes.length;
  const { resources } = await skills.readDirectory(uri.replace("/SKILL.md", ""));
  seen[uri] = { frontmatter: skill.frontmatter, files, folder: resources.map((child) => child.uri.split("/").at(-1)).sort() };
}

console.log(JSON.stringify(seen));
await client.close();
