// The host's API. Its events are `signed-out`, `unreachable` and `reachable`.

export const connection = new EventTarget();

export class ApiError extends Error {
  /** @param {number} status 0 if the host did not answer @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let csrf = "";

/** @param {string} path @param {RequestInit} [options] */
async function send(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    connection.dispatchEvent(new Event("unreachable"));
    throw new ApiError(0, "The host does not answer. Is it still running?");
  });
  connection.dispatchEvent(new Event(response.status === 401 ? "signed-out" : "reachable"));
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new ApiError(response.status, body?.error?.message ?? `The host answered with status ${response.status}.`);
}

/** Leaves out empty parameters. @param {string} path @param {Record<string, string>} parameters */
export function withQuery(path, parameters) {
  const query = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)));
  return query ? `${path}?${query}` : path;
}

/** @param {string} path @param {Record<string, string>} parameters @returns {Promise<any>} */
export async function get(path, parameters = {}) {
  return (await send(withQuery(path, parameters))).json();
}

/** @param {string} path @param {object} body A file, or what to send as JSON @returns {Promise<any>} */
export async function post(path, body = {}) {
  const isFile = body instanceof Blob;
  const headers = { "X-CSRF-Token": csrf, "Content-Type": isFile ? "application/wasm" : "application/json" };
  return (await send(path, { method: "POST", headers, body: isFile ? body : JSON.stringify(body) })).json();
}

/** @param {...string} parts A plugin's name, and what to do to it */
export function pluginPath(...parts) {
  return ["plugins", ...parts].map(encodeURIComponent).join("/");
}

export async function openSession() {
  /** @type {Session} */
  const session = await get("session");
  csrf = session.csrf;
  return session;
}
