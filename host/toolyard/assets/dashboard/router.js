// Draws the page that the address's fragment names: `#/plugins/notes/access?…`.

import { get, hasStatus, withQuery } from "./api.js";
import { closeDialogs, toast } from "./dialog.js";
import { fill } from "./dom.js";
import { keepingFocus } from "./focus.js";
import { poll } from "./refresh.js";
import { failure, heading } from "./widgets.js";

/** @type {{outlet: HTMLElement, page: (visit: Visit) => Promise<Child>} | undefined} */
let site;
let leaving = new AbortController();
let titleCount = 0;

/** @param {string[]} path @param {Record<string, string>} query */
export function href(path, query = {}) {
  return withQuery(`#/${path.map(encodeURIComponent).join("/")}`, query);
}

/**
 * Keeps a page's state in the address, without drawing it again.
 * @param {string[]} path
 * @param {Record<string, string>} query
 */
export function remember(path, query) {
  history.replaceState(null, "", href(path, query));
}

function showTitle() {
  const title = site?.outlet.querySelector("h1")?.firstChild?.textContent;
  if (title) document.title = `${titleCount ? `(${titleCount}) ` : ""}${title} · Toolyard`;
}

/** Says in the tab's title how many things wait, so that it shows from another tab. @param {number} count */
export function countInTitle(count) {
  titleCount = count;
  showTitle();
}

/** @param {boolean} movesFocus */
async function draw(movesFocus) {
  if (!site) return;
  const { outlet, page } = site;
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  outlet.ariaBusy = "true";
  /** @type {Child} */
  let content;
  try {
    const [path, query] = location.hash.slice(2).split("?");
    content = await page({ path: path.split("/").map(decodeURIComponent), query: new URLSearchParams(query), signal });
  } catch (error) {
    content = [heading("This page cannot be shown", null), failure(error)];
  }
  if (signal.aborted) return;
  keepingFocus(() => {
    fill(outlet, content).ariaBusy = null;
    if (movesFocus) outlet.querySelector("h1")?.focus({ preventScroll: true });
  });
  showTitle();
}

export function redraw() {
  return draw(false);
}

/** Says that a change took effect, and shows the page as it now is. @param {string} message */
export function changed(message) {
  toast(message);
  return redraw();
}

async function follow() {
  closeDialogs();
  await draw(true);
  scrollTo(0, 0);
}

/** Goes to a page, and ends once that is drawn. @param {string[]} path */
export function go(path) {
  if (location.hash !== href(path)) history.pushState(null, "", href(path));
  return follow();
}

/** @param {HTMLElement} outlet @param {(visit: Visit) => Promise<Child>} page */
export function startRouting(outlet, page) {
  site = { outlet, page };
  addEventListener("hashchange", follow);
  return redraw();
}

export function stopRouting() {
  site = undefined;
  leaving.abort();
  closeDialogs();
}

/**
 * Draws the page again once the API's answer differs from the one that it shows.
 * @param {AbortSignal} signal
 * @param {string} path
 * @param {unknown} shown
 */
export function redrawOnChange(signal, path, shown) {
  // A denial that is only repeated is no reason to move the focus.
  const gist = (/** @type {unknown} */ answer) => JSON.stringify(answer, (key, value) => (key === "at" ? null : value));
  const before = gist(shown);
  // A plugin with a thousand tools is megabytes of JSON, so a large answer is asked for less often.
  poll(signal, Math.min(Math.max(before.length / 100, 2000), 10_000), async () => {
    const now = await get(path).catch((error) => {
      if (!hasStatus(error, 404)) throw error;
    });
    const isStale = gist(now) !== before;
    if (isStale && !signal.aborted && !document.querySelector("dialog")) await redraw();
  });
}
