// Libraries that only compute.

import Ajv from "ajv";
import * as cheerio from "cheerio";
import { addBusinessDays, format, formatDistance, parseISO } from "date-fns";
import { XMLBuilder, XMLParser } from "fast-xml-parser";
import { buildSchema, graphql } from "graphql";
import Handlebars from "handlebars";
import { jwtVerify, SignJWT } from "jose";
import { DateTime } from "luxon";
import { marked } from "marked";
import Papa from "papaparse";
import semver from "semver";
import Turndown from "turndown";
import * as uuid from "uuid";
import YAML from "yaml";

export const LIBRARIES = {
  ajv() {
    const check = new Ajv().compile({ type: "object", properties: { age: { type: "integer", minimum: 0 } } });
    return [check({ age: 3 }), check({ age: -1 }), check.errors[0].message];
  },

  cheerio() {
    const $ = cheerio.load('<ul><li><a href="/a">Caf&eacute;</a><li class="x"><a href="/b">Bar</a></ul>');
    return [$("li:not(.x) a").text(), $("li").last().find("a").attr("href")];
  },

  "date-fns"() {
    const friday = parseISO("2024-03-01T09:00:00Z");
    const monday = addBusinessDays(friday, 1);
    return [format(monday, "EEEE, do MMMM yyyy"), formatDistance(monday, friday)];
  },

  "fast-xml-parser"() {
    const parsed = new XMLParser({ ignoreAttributes: false }).parse('<a id="x"><b>1</b><b>2 &amp; 3</b></a>');
    return [parsed, new XMLBuilder({ ignoreAttributes: false }).build(parsed)];
  },

  graphql() {
    const schema = buildSchema("type Query { double(n: Int!): Int }");
    return graphql({ schema, source: "{ double(n: 21) }", rootValue: { double: async ({ n }) => 2 * n } });
  },

  handlebars: () => Handlebars.compile("{{#each names}}<{{this}}>{{/each}}")({ names: ["Ada", "A&B"] }),

  async jose() {
    const key = new TextEncoder().encode("a key that is only for this test");
    const token = await new SignJWT({ sub: "ada" }).setProtectedHeader({ alg: "HS256" }).sign(key);
    return [token, (await jwtVerify(token, key)).payload];
  },

  luxon: () => DateTime.fromISO("2024-03-01").toFormat("cccc"),

  marked: () => marked.parse("# Köln\n\n*«fine»* day"),

  papaparse: () => Papa.parse('name,age\n"Lovelace, Ada",36', { header: true, dynamicTyping: true }).data,

  semver: () => [semver.maxSatisfying(["1.2.0", "1.10.1", "2.0.0"], "^1.2"), semver.inc("1.2.3", "minor")],

  turndown: () => new Turndown({ headingStyle: "atx" }).turndown('<h1>Title</h1><p><a href="/a">a <b>link</b></a></p>'),

  uuid: () => [uuid.v5("example.com", uuid.v5.DNS), uuid.version(uuid.v4()), uuid.v7() !== uuid.v7()],

  yaml() {
    const document = YAML.parseDocument("# Ports\nweb: &port 80\nalso: *port\n");
    document.set("names", ["a"]);
    return [document.toJS(), String(document)];
  },
};
