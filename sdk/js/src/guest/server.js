// Runs a program that was written for Node, as a WASI command.

import "./globals.js";
import "./node/buffer.js";

import { attempt, hooks, wake } from "./loop.js";
import console from "./node/console.js";
import { checkTimeZone, env, setScript } from "./node/environment.js";
import { holdOutput, releaseOutput } from "./node/output.js";
import process from "./node/process.js";
import { inputHooks } from "./node/stdio.js";
import { finishBuilding } from "./phase.js";
import { reportRejections } from "./rejections.js";
import { setTimeout } from "./timers.js";

/** How long, in milliseconds, work in progress may go on once stdin has ended. */
const GRACE = 1000;

Object.assign(globalThis, { console });

/** @param {any} error */
function crash(error, origin = "uncaughtException") {
  try {
    if (process.emit("uncaughtException", error, origin)) return;
  } catch (another) {
    error = another;
  }
  // The host quotes the last lines when a server ends, so the message comes after the stack.
  process.stderr.write(`${error?.stack ?? ""}\nuncaught ${String(error)}\n`);
  process.exit(1);
}

/** @type {(reason: unknown, promise: Promise<unknown>) => void} */
function onRejection(reason, promise) {
  attempt(() => process.emit("unhandledRejection", reason, promise) || crash(reason, "unhandledRejection"));
}

/**
 * The export `wasi:cli/run`.
 * @param {string} script The program's file.
 * @param {() => Promise<unknown>} load Evaluates what the snapshot has not.
 */
export function command(script, load) {
  setScript(script);
  return {
    run() {
      finishBuilding();
      holdOutput();
      let hasWarned = false;
      hooks.beforeWaiting = () => {
        releaseOutput();
        return reportRejections(onRejection);
      };
      hooks.onError = crash;
      hooks.onIdle = () => {
        if (hasWarned) process.exit();
        hasWarned = true;
        attempt(() => process.emit("beforeExit", process.exitCode ?? 0));
      };
      inputHooks.onEnd = () => setTimeout(() => process.exit(), GRACE).unref();
      attempt(() => checkTimeZone(env.TZ));
      load().catch(crash);
      wake();
      // It ends by `process.exit`.
      return new Promise(() => {});
    },
  };
}
