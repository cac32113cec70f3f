// Gives a script its globals, and returns the function that runs it. `call` and `log` are in script.rs.
(function (call, log) {
  // JSON would show each of these as {}, or fail.
  const plain = (_, value) => {
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    if (value instanceof Error || typeof value === "bigint") return String(value);
    if (value instanceof Promise) throw new TypeError("a value is still a promise; await it first");
    return value;
  };
  const show = (value) => (typeof value === "string" ? value : JSON.stringify(value, plain));
  const print = (...values) => log(values.map((value) => show(value) ?? String(value)).join(" "));

  const valueOf = (name, result) => {
    const blocks = result.content ?? [];
    const remark = (block) => block._meta?.["toolyard/remark"];
    const data = blocks.filter((block) => !remark(block));
    const text = data.flatMap((block) => block.text ?? block.resource?.text ?? []).join("\n");
    // A script that took a part for the whole could write it back, and lose the rest.
    const caveats = blocks.filter((block) => remark(block) === "caveat").map((block) => block.text);
    if (caveats.length > 0) {
      const advice = "Ask for more if it is cut, as with max_bytes, or catch this error and use its text";
      const error = new Error(`${name} gave an incomplete result: ${caveats.join(" ")} ${advice}`);
      throw Object.assign(error, { code: "INCOMPLETE", text });
    }
    return result.structuredContent ?? text;
  };

  globalThis.console = { log: print, info: print, warn: print, error: print, debug: print };
  globalThis.tools = {
    async call(name, values = {}) {
      return valueOf(name, JSON.parse(call(name, JSON.stringify(values, plain), new Error().stack)));
    },
  };

  return async (script) => show(await script());
});
