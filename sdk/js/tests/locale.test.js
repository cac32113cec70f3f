// Each function is compared with Node's own, on seeded random input.

import assert from "node:assert/strict";
import { test } from "node:test";

import { localeLowerCase, localeUpperCase, lowerCase } from "../src/locale/casing.js";
import { compare } from "../src/locale/collation.js";
import { DATE_FIELDS, STYLES, TIME_FIELDS } from "../src/locale/date-options.js";
import { formatDate } from "../src/locale/dates.js";
import { normalize } from "../src/locale/normalize.js";
import { formatNumber } from "../src/locale/numbers.js";
import { everyCharacter } from "../tables/characters.js";

const ROUNDS = Number(process.env.ROUNDS ?? 20_000);
const EVERYTHING = everyCharacter();
const ASSIGNED = EVERYTHING.match(/[^\p{Cn}\p{Co}]/gu);
const REFUSAL = /^\w+\(\) does not support .* in a plugin/;

/** Repeats `check`, which gets the same random choices in every run. */
function repeat(rounds, check) {
  let seed = 20_240_229;
  const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
  const pick = (items) => items[below(items.length)];
  const text = (characters, longest) => Array.from({ length: below(longest + 1) }, () => pick(characters)).join("");
  const options = (choices) =>
    Object.fromEntries(Object.entries(choices).flatMap(([key, values]) => (below(3) ? [] : [[key, pick(values)]])));
  for (let round = 0; round < rounds; round++) check({ below, pick, text, options });
}

/** Asserts that `ours` does as `nodes` does, or refuses by name. Gives whether it refused. */
function agreesOrRefuses(ours, nodes, input) {
  const [found, expected] = [ours, nodes].map((run) => {
    try {
      return run();
    } catch (error) {
      return REFUSAL.test(error.message) ? REFUSAL : error.name;
    }
  });
  if (found !== REFUSAL && found !== expected)
    assert.equal(found, expected, `${found} for ${expected}: ${shown(input)}`);
  return found === REFUSAL;
}

const shown = (input) =>
  JSON.stringify(input).replace(/[^ -~]/gu, (each) => `\\u{${each.codePointAt(0).toString(16)}}`);

const FORMS = ["NFC", "NFD", "NFKC", "NFKD"];

test("every character is normalized as in Node", () => {
  const text = ASSIGNED.join(" ");
  for (const form of FORMS) {
    for (const each of [text, text.normalize("NFD")]) assert.ok(normalize(each, form) === each.normalize(form), form);
  }
  assert.throws(() => normalize("a", "nfc"), RangeError);
});

test("so are marks in any order, Hangul and lone surrogates", () => {
  const marks = EVERYTHING.match(/\p{M}/gu);
  const divisible = ASSIGNED.filter((each) => each.normalize("NFKD") !== each && !/[\uac80-\ud7a3]/.test(each));
  const common = [..."\u0301\u0323\u0308\u0345\u0338\u1100\u1161\u11a7\u11a8가<e", "\ud800", "\udc00"];
  repeat(ROUNDS, ({ pick, text }) => {
    const some = [pick(divisible), ...pick(divisible).normalize("NFD"), pick(marks), pick(marks), pick(common)];
    const input = text([...some, pick(common)], 6);
    for (const form of FORMS) assert.equal(normalize(input, form), input.normalize(form));
  });
});

const ALPHABETS = {
  "file names": "aAbBzZ0019 _-.,/()[]#@+~'\t",
  "Latin letters": "aAáÁàâäåãāăąeEéèêëęěoOöøØóőơsSšśßlLłŁ·dDđðþcçčnñiIıİuüưệữæÆœŒ -’“—…\u0301\u0323",
  "Greek and Cyrillic": "αΑάσςΣωώϊΐиИйЙеёЁіїєґгўуя\u0306\u0323",
  "Chinese, Japanese and Korean": "一丁中文字日本語東京あぁアァｱかがカガｶﾞはばぱー々、。가각간나한글ㄱ１Ａa",
  "Arabic, Hebrew, Hindi and Thai": "اأإآبةتيئىءَّ١٢אבשׁכךכּकक़खािी्ं१กขเแโาำ่้ເກ",
  "emoji and symbols": "😀😃👍🏽👩\u200d🚀❤\ufe0f🇩🇪©™€$£²½①№ﬁ𝐀aftm12",
};
const SORTING = { numeric: [true], sensitivity: ["base", "accent", "variant"] };

for (const [name, alphabet] of Object.entries(ALPHABETS)) {
  test(`${name} are sorted as in Node`, () => {
    repeat(ROUNDS, ({ below, text, options }) => {
      // With few characters in play, texts often differ only in accents or case.
      const start = below([...alphabet].length);
      const characters = below(2) ? [...alphabet] : [...alphabet, ...alphabet].slice(start, start + 5);
      const [a, b, settings] = [text(characters, 4), text(characters, 4), options(SORTING)];
      // `ßs` against `sß` is the one refusal here.
      if ([a, b].every((each) => /ß.*[sSšśß]|[sSšś].*ß/.test(each))) return;
      assert.equal(compare(a, b, "en", settings), a.localeCompare(b, "en", settings), shown([a, b, settings]));
    });
  });
}

test("any text is sorted as in Node, or refused", () => {
  const { compare: nodes } = new Intl.Collator("en");
  const sorted = ASSIGNED.filter((each) => !/[\u{20000}-\u{3ffff}\u4f00-\u9fff\uad00-\ud7a3]/u.test(each)).sort(nodes);
  const marks = EVERYTHING.match(/[\u0300-\u0fff]/g).filter((each) => /\p{M}/u.test(each));
  const check = (a, b, settings) =>
    agreesOrRefuses(
      () => compare(a, b, "en", settings),
      () => a.localeCompare(b, "en", settings),
      [a, b, settings],
    );
  for (let index = 1; index < sorted.length; index++) check(sorted[index - 1], sorted[index]);
  const basic = sorted.filter((each) => each.length === 1 && !/[\u3400-\u4dbf]/.test(each));
  let refusals = 0;
  repeat(ROUNDS, ({ below, pick, text, options }) => {
    const start = below(basic.length);
    const near = basic.slice(start, start + 4);
    const characters = [...near, ...near[0].normalize("NFKD"), pick(marks)];
    refusals += check(text(characters, 3), text(characters, 3), options(SORTING));
  });
  assert.ok(refusals < ROUNDS / 100, `${refusals} refusals`);
});

test("numbers of any length sort by their value", () => {
  repeat(300, ({ text }) => {
    const start = text([..."001"], 600);
    const [a, b] = [start + text([..."019a"], 3), start + text([..."019a"], 3)];
    assert.equal(compare(a, b, "en", { numeric: true }), a.localeCompare(b, "en", { numeric: true }));
  });
});

test("the other locales that are accepted sort as English does", () => {
  const characters = [...Object.values(ALPHABETS).join("")];
  const words = characters.flatMap((a) => [a, ..."aáhjlz"].map((b) => a + b + a));
  const inEnglish = words.toSorted(new Intl.Collator("en").compare);
  for (const locale of ["en-GB", "de", "de-AT", "fr-FR", "it", "nl", "pt-BR"]) {
    assert.equal(compare("a", "B", locale), -1);
    assert.deepEqual(words.toSorted(new Intl.Collator(locale).compare), inEnglish, locale);
  }
});

test("case is changed as in Node", () => {
  repeat(ROUNDS, ({ text }) => {
    const input = text([..."ΣΣΑa .'\u0301\u0345ʰİßŉ1𐐀"], 6);
    assert.equal(lowerCase(input), input.toLowerCase(), shown(input));
    assert.equal(localeLowerCase(input, "de"), input.toLocaleLowerCase("de"));
    assert.equal(localeUpperCase(input, ["en-US"]), input.toLocaleUpperCase("en-US"));
  });
});

test("dates are written as in Node", () => {
  const clock = { hour12: [true, false], hourCycle: ["h12", "h23"] };
  const fields = { ...DATE_FIELDS, ...TIME_FIELDS, fractionalSecondDigits: [1, 2, 3] };
  let refusals = 0;
  repeat(ROUNDS / 4, ({ below, pick, options }) => {
    const name = pick(["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]);
    const day = below(10) ? below(40_000) : below(2_000_000) - 1_000_000;
    const date = new Date(below(100) ? day * 86_400_000 + below(86_400_000) : NaN);
    const chosen = below(5) ? { ...options(fields), ...options(fields) } : options({ ...STYLES, day: ["numeric"] });
    const settings = { ...chosen, ...options(clock), timeZone: "UTC" };
    const refused = agreesOrRefuses(
      () => formatDate(name, date, pick([undefined, "en", ["en-US"], "default", []]), settings),
      () => date[name]("en-US", settings),
      [name, date, settings],
    );
    const { hour, minute, second, fractionalSecondDigits } = settings;
    const hasGap = (minute && !hour) || (second && !minute) || (fractionalSecondDigits && !second);
    const isWeekdayAlone = settings.weekday && !(settings.year || settings.month || settings.day);
    refusals += Boolean(refused && !hasGap && !isWeekdayAlone);
  });
  assert.equal(refusals, 0);
});

test("numbers are written as in Node", () => {
  const choices = {
    style: ["decimal", "percent", "currency", "currency"],
    currencyDisplay: ["symbol", "code"],
    minimumIntegerDigits: [1, 2, 5],
    minimumFractionDigits: [0, 1, 2, 6],
    maximumFractionDigits: [0, 1, 2, 4, 20, -1],
    useGrouping: [true, false, "always", "auto", "min2"],
    signDisplay: ["auto", "always", "exceptZero", "negative", "never"],
    notation: ["standard", "compact"],
    compactDisplay: ["short", "long"],
  };
  const significant = { minimumSignificantDigits: [1, 3, 5], maximumSignificantDigits: [1, 2, 4, 21] };
  const codes = [...Intl.supportedValuesOf("currency"), "usd", "CLF", "XXX", "ABC", "no", undefined];
  let refusals = 0;
  repeat(ROUNDS, ({ below, pick, text, options }) => {
    const written = `${pick(["", "-"])}0${text([..."0012459999"], 9)}`;
    const odd = [NaN, Infinity, -Infinity, -0, 1e21, 5e-324, Number.MAX_VALUE, BigInt(written) ** 3n];
    const value = below(10) ? Number(`${written}e${below(20) - 12}`) : pick(odd);
    const settings = { ...options(choices), ...(below(4) ? {} : options(significant)), currency: pick(codes) };
    refusals += agreesOrRefuses(
      () => formatNumber(value, undefined, settings),
      () => value.toLocaleString("en-US", settings),
      [`${value}`, settings],
    );
  });
  assert.ok(refusals < ROUNDS / 20, `${refusals} refusals`);
});

test("what is not supported is named", () => {
  const date = new Date(0);
  for (const [run, named] of [
    [() => formatDate("toLocaleString", date, "de-DE"), "`de-DE`"],
    [() => formatDate("toLocaleString", date, "en-US-u-hc-h23"), "`en-US-u-hc-h23`"],
    [() => formatDate("toLocaleDateString", date, "en-US", { timeZone: "Asia/Tokyo" }), "`Asia/Tokyo`"],
    [() => formatDate("toLocaleDateString", date, "en-US", { era: "long" }), "era"],
    [() => formatNumber(1, ["en-IN", "en-US"]), "`en-IN`"],
    [() => formatNumber(1, "en", { style: "unit", unit: "byte" }), "unit"],
    [() => formatNumber(1, "en", { roundingMode: "floor" }), "roundingMode"],
    [() => compare("a", "a", "sv"), "`sv`"],
    [() => compare("a", "b", "fr-CA"), "`fr-CA`"],
    [() => compare("a", "b", "en", { caseFirst: "upper" }), "caseFirst"],
    [() => compare("a𓀀", "ab"), "U+13000"],
    [() => localeLowerCase("I", "tr-TR"), "`tr-TR`"],
  ]) {
    assert.throws(run, ({ message }) => REFUSAL.test(message) && message.includes(named), named);
  }
  assert.equal(compare("a𓀀", "b"), -1);
});
