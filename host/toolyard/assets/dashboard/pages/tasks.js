import { get, post } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { choiceFilter, feed } from "../feed.js";
import { count } from "../format.js";
import { changed, href } from "../router.js";
import { badge, button, empty, heading, prose, time } from "../widgets.js";

/** The host lists no more than this. */
const MOST = 500;
const RUNNING = ["working", "input required"];
const STATUSES = [...RUNNING, "completed", "failed", "cancelled"];

/** @param {Task} task */
const statusOf = ({ status }) => status.replace("_", " ");

/** @param {Task} task */
function askToStop({ id, tool }) {
  ask({
    title: "Stop this task?",
    verb: "Stop",
    look: "danger",
    body: h("p", {}, "This cancels the call to ", h("code", {}, tool), ". What it has already changed stays changed."),
    act: () => post("tasks/cancel", { id }).then(() => changed(`Asked ${tool} to stop`)),
  });
}

/** @param {Task} task */
function subject({ tool, request_id, message }) {
  return [
    h("a", { class: "mono", href: href(["receipts"], { q: request_id }) }, tool),
    message && h("p", { class: "muted" }, message),
  ];
}

/** @type {import("../widgets.js").Column<Task>[]} */
const COLUMNS = [
  ["Started", ({ created }) => time(created), "tight muted"],
  ["Tool", subject, "lead"],
  ["Owner", ({ owner }) => owner, "short"],
  ["Status", (task) => badge(statusOf(task)), "tight"],
  ["Updated", ({ updated }) => time(updated), "number muted"],
  ["", (task) => RUNNING.includes(statusOf(task)) && button("Stop…", () => askToStop(task), "small"), "tight"],
];

/** @param {Record<string, string>} query */
async function load({ status }) {
  /** @type {{tasks: Task[]}} */
  const { tasks } = await get("tasks");
  const note = tasks.length >= MOST ? `Only the newest ${count(MOST)} tasks are looked at.` : undefined;
  return { rows: tasks.filter((task) => !status || statusOf(task) === status), more: false, note };
}

/** @param {Visit} visit */
export async function tasksPage(visit) {
  const filters = { status: choiceFilter("Status", "All statuses", STATUSES, visit.query.get("status")) };
  const advice = prose("A call to a tool that is `long_running` appears here, if its client takes tasks.");
  return [
    heading("Tasks", "Long calls that run apart from their clients. Each is kept for a day after it ends."),
    await feed(visit, { filters, load, columns: COLUMNS, whenEmpty: empty("clock", "No tasks", advice) }),
  ];
}
