import assert from "node:assert/strict";
import { test } from "node:test";

import * as z from "zod";

import { loosen } from "../src/loosen.js";
import { hostCompiles } from "../src/patterns.js";
import { jsonSchema } from "../src/schemas.js";

test("ordinary patterns are the host's to check", () => {
  for (const { source } of [
    /^\w+$/,
    /^[\w.-]+@[a-z-]{2,}$/,
    /^[-\w\]]*?[^\s"]$/,
    /(?<year>\d{4})(?:\.\d)?\b/,
    /\(?=\)[(?!]\\1/,
    /^\p{Lu}\p{L}*\u{1F600}$/u,
    /^\S.{0,4095}$/,
  ]) {
    assert.ok(hostCompiles(source), source);
  }
});

test("what the host refuses, or reads differently, is not", () => {
  for (const source of [
    ...["a(?=b)", "a(?!b)", "(?<=a)b", "(?<!a)b", "(a)\\1", "(?<a>a)\\k<a>"],
    ...["[\\w-.]", "[+-\\d]", "\\<a\\>", "\\A", "a{,2}", "{a}", "\\ud83d", "\\p{Cs}", "\\p{Script=Garay}"],
    ...["^.{0,100000}$", "^\\w{0,7001}$", "((a{100}){100}){100}", "\\p{L}{1,500}"],
  ]) {
    assert.ok(!hostCompiles(source), source);
  }
});

const [BAD, GOOD, TEXT] = [{ pattern: "(?=a)" }, { pattern: "a" }, { type: "string" }];
const LOOSENED = {
  "only that pattern goes": [
    { ...TEXT, ...BAD, allOf: [BAD, GOOD] },
    { ...TEXT, allOf: [GOOD] },
  ],
  "data is not a schema": [{ default: BAD }, { default: BAD }],
  "a property may be called pattern": [{ properties: { pattern: BAD } }, { properties: { pattern: {} } }],
  "several options may fit": [{ oneOf: [BAD, GOOD] }, { anyOf: [{}, GOOD] }],
  "two choices both hold": [
    { oneOf: [BAD], anyOf: [GOOD] },
    { anyOf: [GOOD], allOf: [{ anyOf: [{}] }] },
  ],
  "a negation goes whole": [{ not: { items: BAD } }, {}],
  "an untouched negation stays": [{ not: GOOD }, { not: GOOD }],
  "a condition goes with its branches": [{ if: BAD, then: GOOD, else: GOOD }, {}],
  "more items may match": [{ contains: BAD, maxContains: 1 }, { contains: {} }],
  "members that matched are not additional": [
    { patternProperties: { [BAD.pattern]: TEXT, a: TEXT }, additionalProperties: false },
    { patternProperties: { a: TEXT } },
  ],
  "members that matched are not unevaluated": [
    { allOf: [{ patternProperties: { [BAD.pattern]: TEXT } }], unevaluatedProperties: false },
    {},
  ],
};

for (const [name, [schema, expected]] of Object.entries(LOOSENED)) {
  test(`leaving a pattern out refuses nothing more: ${name}`, () => {
    assert.deepEqual(loosen(schema, hostCompiles), expected);
  });
}

test("a pattern that Zod applies to a rewritten value is not listed", () => {
  const schema = z.object({ after: z.string().trim().regex(/^b$/), before: z.string().regex(/a/).trim() });
  assert.deepEqual(jsonSchema(schema, "input").properties, { after: TEXT, before: { ...TEXT, ...GOOD } });
});

test("a written schema keeps every pattern, and a Zod schema those that the host can check", () => {
  const written = { type: "object", properties: { value: { oneOf: [BAD, GOOD] } } };
  assert.deepEqual(jsonSchema(written, "input"), written);
  const derived = z.object({ good: z.string().regex(/a/), bad: z.string().regex(/(?=a)/), host: z.hostname() });
  const properties = { good: { ...TEXT, ...GOOD }, bad: TEXT, host: { ...TEXT, format: "hostname" } };
  for (const side of ["input", "output"]) assert.deepEqual(jsonSchema(derived, side).properties, properties);
});
