// Keeps the keyboard's place when a part of the page is drawn again.

const FOCUSABLE = "a, button, input, select, textarea, summary, [tabindex]";

/** @param {Element} element */
function cardTitle(element) {
  return element.closest("section")?.querySelector("h2")?.textContent;
}

/** What a control has in common with its counterpart in the next drawing. @param {Element} element */
function identity(element) {
  const label = /** @type {HTMLInputElement} */ (element).labels?.[0] ?? element;
  const subject = element.closest("li, tr")?.querySelector("b, code, a, button");
  return JSON.stringify([element.tagName, label.textContent, subject?.textContent, cardTitle(element)]);
}

/**
 * Notes where the focus is. The function that it returns puts a lost focus back on that control or its
 * counterpart, or failing that on the heading of its card or of the page.
 */
export function markFocus() {
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const [wanted, title] = [identity(focused), cardTitle(focused)];
  return () => {
    if (document.activeElement !== document.body) return;
    /** @type {(selector: string) => HTMLElement[]} */
    const all = (selector) => Array.from(document.querySelectorAll(selector));
    const candidates = [
      focused,
      ...all(FOCUSABLE).filter((element) => identity(element) === wanted),
      ...all("main h2").filter((heading) => heading.textContent === title),
      ...all("main h1"),
    ];
    for (const candidate of candidates) {
      candidate.focus({ preventScroll: true });
      if (document.activeElement !== document.body) return;
    }
  };
}

/** @param {() => unknown} draw */
export function keepingFocus(draw) {
  const restore = document.activeElement === document.body ? null : markFocus();
  draw();
  restore?.();
}
