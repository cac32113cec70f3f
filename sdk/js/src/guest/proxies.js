// The engine cannot tell a proxy from any other object, and `util.types.isProxy` must, so each is noted as it is made.

const proxies = new WeakSet();

const WatchedProxy = new Proxy(Proxy, {
  construct(target, args) {
    const proxy = Reflect.construct(target, args);
    proxies.add(proxy);
    return proxy;
  },
});
const { revocable } = Proxy;
Proxy.revocable = (target, handler) => {
  const made = revocable(target, handler);
  proxies.add(made.proxy);
  return made;
};
Object.assign(globalThis, { Proxy: WatchedProxy });

export const isProxy = (/** @type {any} */ value) => proxies.has(value);
