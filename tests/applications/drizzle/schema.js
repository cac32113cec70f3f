import { sql } from "drizzle-orm";
import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";

export const venues = sqliteTable("venues", {
  id: integer().primaryKey({ autoIncrement: true }),
  name: text({ length: 12 }).notNull(),
  settings: text({ mode: "json" }),
});

// Drizzle has no type for times, so these are all declared as integer or text.
export const concerts = sqliteTable("concerts", {
  id: integer().primaryKey({ autoIncrement: true }),
  venueId: integer().notNull().references(() => venues.id),
  seats: integer().notNull().default(100),
  startsAt: integer({ mode: "timestamp" }),
  endsAt: integer({ mode: "timestamp_ms" }),
  announcedAt: text(),
  createdAt: text().notNull().default(sql`(CURRENT_TIMESTAMP)`),
});
