import { PrismaLibSQL } from "@prisma/adapter-libsql";

// With an adapter, Prisma uses the WebAssembly engines in its package and downloads none.
export default {
  experimental: { adapter: true },
  engine: "js",
  adapter: async () => new PrismaLibSQL({ url: `file:${process.env.DATABASE}` }),
};
