// What libraries use of the web's classes, and the engine lacks or gets wrong.

import { define } from "./define.js";

const EngineRequest = Request;
const decoder = new TextDecoder();

// Libraries such as axios tell these apart by `Object.prototype.toString`.
for (const { name, prototype } of [Headers, URL, URLSearchParams, FormData, Blob, File, ReadableStream, AbortSignal]) {
  Object.defineProperty(prototype, Symbol.toStringTag, { value: name, configurable: true });
}

define(ReadableStream.prototype, {
  async *values({ preventCancel = false } = {}) {
    const reader = this.getReader();
    try {
      for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
    } finally {
      if (!preventCancel) await reader.cancel();
      reader.releaseLock();
    }
  },
  [Symbol.asyncIterator](/** @type {object} */ options) {
    return this.values(options);
  },
});

class TextDecoderStream {
  /** @param {ConstructorParameters<typeof TextDecoder>} settings */
  constructor(...settings) {
    const own = new TextDecoder(...settings);
    /** @type {(text: string, controller: TransformStreamDefaultController) => void} */
    const pass = (text, controller) => {
      if (text) controller.enqueue(text);
    };
    const { readable, writable } = new TransformStream({
      transform: (chunk, controller) => pass(own.decode(chunk, { stream: true }), controller),
      flush: (controller) => pass(own.decode(), controller),
    });
    Object.assign(this, { readable, writable, encoding: own.encoding, fatal: own.fatal, ignoreBOM: own.ignoreBOM });
  }
}

/** @type {WeakMap<Response, Response>} Cloning uses up a response's own stream, and then this one holds its body. */
const bodies = new WeakMap();

for (const name of ["body", "bodyUsed", "arrayBuffer", "formData"]) {
  const { get, value } = Object.getOwnPropertyDescriptor(Response.prototype, name) ?? {};
  /** @this {Response} */
  const onBody = function () {
    return (get ?? value).call(bodies.get(this) ?? this);
  };
  Object.defineProperty(Response.prototype, name, get ? { get: onBody } : { value: onBody });
}

define(Response.prototype, {
  clone() {
    if (this.bodyUsed || this.body?.locked) throw new TypeError("a response cannot be cloned once its body is read");
    const [kept, given] = this.body?.tee() ?? [null, null];
    const head = { status: this.status, statusText: this.statusText, headers: [...this.headers] };
    if (kept) bodies.set(this, new Response(kept, head));
    const origin = { url: { value: this.url }, redirected: { value: this.redirected } };
    return Object.defineProperties(new Response(given, head), origin);
  },
});

for (const { prototype } of [EngineRequest, Response]) {
  define(prototype, {
    // The engine's own keeps a byte order mark, and throws for bytes that are not UTF-8.
    async text() {
      return decoder.decode(await this.arrayBuffer());
    },
    async json() {
      return JSON.parse(await this.text());
    },
    async bytes() {
      return new Uint8Array(await this.arrayBuffer());
    },
    async blob() {
      return new Blob([await this.bytes()], { type: this.headers.get("content-type") ?? "" });
    },
  });
}

/** @type {WeakMap<object, RequestInit["redirect"]>} The engine forgets this option. */
const redirects = new WeakMap();
const { clone } = EngineRequest.prototype;

define(EngineRequest.prototype, {
  get redirect() {
    return redirects.get(this) ?? "follow";
  },
  clone() {
    const copy = clone.call(this);
    redirects.set(copy, this.redirect);
    return copy;
  },
});

define(globalThis, {
  TextDecoderStream,
  Request: new Proxy(EngineRequest, {
    construct(target, [input, init], subclass) {
      const request = Reflect.construct(target, [input, init], subclass);
      redirects.set(request, init?.redirect ?? redirects.get(input));
      return request;
    },
  }),
});
