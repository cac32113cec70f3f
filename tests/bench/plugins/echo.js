import { Plugin } from "@toolyard/sdk";
import * as z from "zod";

const plugin = new Plugin();

plugin.registerTool(
  "echo",
  {
    description: "Returns the text that it is given.",
    inputSchema: z.object({ text: z.string() }),
    annotations: { readOnlyHint: true },
  },
  ({ text }) => text,
);

export default plugin;
