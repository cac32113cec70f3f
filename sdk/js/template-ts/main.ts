import { Plugin } from "@toolyard/sdk";
import * as z from "zod";

const plugin = new Plugin();

plugin.registerTool(
  "greet",
  {
    description: "Greets someone by name.",
    inputSchema: z.object({ name: z.string().describe("Who to greet") }),
    annotations: { readOnlyHint: true },
  },
  ({ name }) => `Hello, ${name}!`,
);

export default plugin;
