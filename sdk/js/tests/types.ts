// Only tsc reads this file. It fails if a handler's types are not the ones that its schemas give.

import { calls, Plugin } from "@toolyard/sdk";
import * as z from "zod";

const plugin = new Plugin();
const shape = { type: z.string(), count: z.int().default(1), note: z.string().optional() };

plugin.registerTool("shape", { inputSchema: shape, outputSchema: shape }, async (args, context) => {
  args satisfies { type: string; count: number; note?: string };
  // @ts-expect-error It may be left out.
  args.note satisfies string;
  // @ts-expect-error There is no such member.
  args.other;
  context.config({ port: z.int() }).port satisfies number;
  (await context.elicit("Who?", { name: z.string() })).name satisfies string;
  return { type: args.type, count: args.count };
});

// @ts-expect-error The result's `count` must be a number.
plugin.registerTool("wrong", { outputSchema: shape }, () => ({ type: "a", count: "1" }));

plugin.registerTool("forwarding", { outputSchema: shape }, () => calls.forward("other-tool", { count: 1 }));
plugin.registerTool("written", { inputSchema: { type: "object", required: ["any"] } }, (args) => args.any);
plugin.registerPrompt("prompt", { argsSchema: { topic: z.string() } }, ({ topic }) => topic.trim());
