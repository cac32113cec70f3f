// What the engine lacks and Node knows. The build runs this module under Node, and bundles only the values.
// Each table is JSON text, which costs an instance nothing until it is parsed.

import { STATUS_CODES } from "node:http";

import { everyCharacter, ranges } from "./characters.js";
import { collationPages } from "./collation.js";
import { currencies, dateSamples } from "./formats.js";
import { normalizationTables } from "./normalization.js";

const { canonical, compatible } = normalizationTables();
const everything = everyCharacter();

export const CANONICAL = JSON.stringify(canonical);
export const COMPATIBLE = JSON.stringify(compatible);
export const COLLATION = collationPages();
/** Each script has ten, in order. */
export const DIGITS = everything.replace(/\P{Nd}+/gu, "");
export const DATES = JSON.stringify(dateSamples());
export const CURRENCIES = JSON.stringify(currencies());
export const CASED = ranges("\\p{Cased}", everything);
export const CASE_IGNORABLE = ranges("\\p{Case_Ignorable}", everything);
export const STATUS_TEXTS = STATUS_CODES;
