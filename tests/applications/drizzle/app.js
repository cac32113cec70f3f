// node app.js DATABASE seed | read ID | find COLUMN TIME
import { createRequire } from "node:module";
import { eq, gt } from "drizzle-orm";
import { drizzle } from "drizzle-orm/libsql";
import { concerts, venues } from "./schema.js";

const [file, command, ...rest] = process.argv.slice(2);
const db = drizzle(`file:${file}`);

// The text columns hold what JavaScript and SQLite write by themselves.
const stored = {
  startsAt: (time) => time,
  endsAt: (time) => time,
  announcedAt: (time) => time.toISOString(),
  createdAt: (time) => time.toISOString().slice(0, 19).replace("T", " "),
};

const commands = {
  async seed() {
    const kit = createRequire(import.meta.url)("drizzle-kit/api");
    const snapshots = await Promise.all([{}, { concerts, venues }].map((schema) => kit.generateSQLiteDrizzleJson(schema)));
    await db.$client.batch(await kit.generateSQLiteMigration(...snapshots));
    await db.insert(venues).values({ name: "Opéra", settings: { doors: 2, tickets: { apiKey: "hunter2" } } });
    for (const hour of ["08", "12", "16"]) {
      const time = new Date(`2026-12-01T${hour}:00:00Z`);
      const times = Object.entries(stored).map(([column, form]) => [column, form(time)]);
      await db.insert(concerts).values({ venueId: 1, ...Object.fromEntries(times) });
    }
    return null;
  },
  read: (id) => db.select().from(concerts).where(eq(concerts.id, Number(id))).get(),
  async find(column, time) {
    const ids = async (compare) => {
      const where = compare(concerts[column], stored[column](new Date(time)));
      return (await db.select().from(concerts).where(where).orderBy(concerts[column])).map((row) => row.id);
    };
    return { at: await ids(eq), after: await ids(gt) };
  },
};

console.log(JSON.stringify(await commands[command](...rest)));
