// The host's API. Its one event is `signed-out`.

export const connection = new EventTarget();

export class ApiError extends Error {
  /** @param {number} status 0 if the host did not answer @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error @param {number} status @returns {error is ApiError} */
export function hasStatus(error, status) {
  return error instanceof ApiError && error.status === status;
}

let csrf = "";

/** @param {string} path @param {RequestInit} [options] */
async function send(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new ApiError(0, "The host does not answer. Is it still running?");
  });
  if (response.ok) return response;
  if (response.status === 401) connection.dispatchEvent(new Event("signed-out"));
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

/**
 * Gives the answer as the host wrote it, since parsing it would round large integers.
 * @param {string} path
 * @param {object} body A file, or what to send as JSON
 * @returns {Promise<string>}
 */
export async function postForText(path, body) {
  const isFile = body instanceof Blob;
  const sent = csrf;
  const headers = { "X-CSRF-Token": sent, "Content-Type": isFile ? "application/wasm" : "application/json" };
  try {
    return await (await send(path, { method: "POST", headers, body: isFile ? body : JSON.stringify(body) })).text();
  } catch (error) {
    // A sign-in in another tab replaces the cookie, and the token that goes with it.
    const isOutdated = hasStatus(error, 403) && (await openSession()).csrf !== sent;
    if (!isOutdated) throw error;
    return postForText(path, body);
  }
}

/** @param {string} path @param {object} body A file, or what to send as JSON @returns {Promise<any>} */
export async function post(path, body = {}) {
  return JSON.parse(await postForText(path, body));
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
