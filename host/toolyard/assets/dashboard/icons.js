import { svg } from "./dom.js";

const PATHS = {
  alert: "M12 4 3 20h18zM12 10v4M12 17v.01",
  chart: "M4 20v-7h4v7zM10 20V4h4v16zM16 20V9h4v11z",
  check: "M5 12.5 10 17l9-10",
  clock: "M3 12a9 9 0 0 0 18 0 9 9 0 0 0-18 0M12 7v5l3 2",
  close: "M6 6l12 12M18 6 6 18",
  database: "M5 6a7 3 0 0 0 14 0A7 3 0 0 0 5 6v12a7 3 0 0 0 14 0V6M5 12a7 3 0 0 0 14 0",
  exit: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  folder: "M3 5h6l2 3h10v11H3z",
  globe: "M3 12a9 9 0 0 0 18 0 9 9 0 0 0-18 0h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18",
  key: "M3 16a4.5 4.5 0 0 0 9 0 4.5 4.5 0 0 0-9 0M11 12.5 20 4M17 7l3 3",
  lines: "M4 6h16M4 12h16M4 18h10",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  play: "M7 4v16l13-8z",
  plugin: "M12 3 4 7.5v9l8 4.5 8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  plus: "M12 5v14M5 12h14",
  receipt: "M6 3h12v18l-3-2-3 2-3-2-3 2zM10 8h4M10 12h4",
  shield: "M12 3 5 6v6c0 4 3 7 7 9 4-2 7-5 7-9V6zM9 12l2 2 4-4",
  speech: "M4 5h16v11h-9l-4 4v-4H4z",
  theme: "M20 14A8.5 8.5 0 1 1 10 4a7 7 0 0 0 10 10z",
  upload: "M12 15V4M8 8l4-4 4 4M4 15v5h16v-5",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
