import { get } from "../api.js";
import { poll } from "../refresh.js";
import { href } from "../router.js";
import { journalStatus } from "../verification.js";
import { heading, tabs } from "../widgets.js";
import { figures } from "./overview/figures.js";
import { securityCheck } from "./overview/findings.js";

const RANGES = new Map([
  ["1h", "hour"],
  ["24h", "24 hours"],
  ["7d", "7 days"],
  ["30d", "30 days"],
]);
const POLL_MS = 10_000;

/** @param {Visit} visit */
export async function overviewPage({ query, signal }) {
  const [range, span] = [...RANGES].find(([range]) => range === query.get("range")) ?? ["24h", "24 hours"];
  const activity = figures(span);
  const update = async () => activity.show(await get("overview", { range }));
  await update();
  poll(signal, POLL_MS, update);
  const ranges = tabs(
    "Range",
    [...RANGES.keys()].map((each) => [each, href([""], { range: each }), each === range]),
    "segments",
  );
  const security = securityCheck(signal);
  return [
    heading("Overview", `Tool calls from every client in the last ${span}.`, security.shortcut, ranges),
    journalStatus(signal, { isQuiet: true }).element,
    activity.element,
    security.element,
  ];
}
