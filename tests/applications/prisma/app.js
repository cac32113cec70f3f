// TIMESTAMPS=iso8601|unixepoch-ms node app.js DATABASE seed | read ID | find COLUMN TIME
import { PrismaLibSQL } from "@prisma/adapter-libsql";
import { PrismaClient } from "@prisma/client";

const [file, command, ...rest] = process.argv.slice(2);
const adapter = new PrismaLibSQL({ url: `file:${file}` }, { timestampFormat: process.env.TIMESTAMPS });
const db = new PrismaClient({ adapter });

const commands = {
  async seed() {
    const concerts = ["08", "12", "16"].map((hour) => ({ startsAt: new Date(`2026-12-01T${hour}:00:00Z`), price: "12.50" }));
    const settings = { doors: 2, tickets: { apiKey: "hunter2" } };
    await db.venue.create({ data: { name: "Opéra", settings, concerts: { create: concerts } } });
    return null;
  },
  read: (id) => db.concert.findUnique({ where: { id: Number(id) } }),
  async find(column, time) {
    const ids = async (operator) => {
      const where = { [column]: { [operator]: new Date(time) } };
      return (await db.concert.findMany({ where, orderBy: { [column]: "asc" } })).map((row) => row.id);
    };
    return { at: await ids("equals"), after: await ids("gt") };
  },
};

console.log(JSON.stringify(await commands[command](...rest)));
await db.$disconnect();
