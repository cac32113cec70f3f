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

  // A call that fails while nothing waits for it must still fail the script.
  const failures = [];
  const rejected = (error) => {
    const promise = Promise.reject(error);
    const failure = { error, isNoticed: false };
    failures.push(failure);
    const noticing = (method) => (...handlers) => {
      failure.isNoticed = true;
      return promise[method](...handlers);
    };
    return { then: noticing("then"), catch: noticing("catch"), finally: noticing("finally") };
  };

  globalThis.console = { log: print, info: print, warn: print, error: print, debug: print };
  globalThis.tools = {
    call(name, values = {}) {
      try {
        const result = JSON.parse(call(name, JSON.stringify(values, plain), new Error().stack));
        const texts = () => (result.content ?? []).flatMap((block) => block.text ?? block.resource?.text ?? []);
        return Promise.resolve(result.structuredContent ?? texts().join("\n"));
      } catch (error) {
        return rejected(error);
      }
    },
  };

  return async (script) => {
    const returned = await script();
    const unnoticed = failures.find((failure) => !failure.isNoticed);
    if (unnoticed) throw unnoticed.error;
    return show(returned);
  };
});
