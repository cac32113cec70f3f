// Bytes on their way to stdout and stderr.

import { getStderr } from "wasi:cli/stderr@0.2.12";
import { getStdout } from "wasi:cli/stdout@0.2.12";

import { wake } from "../loop.js";
import { isBuilding, look } from "../phase.js";
import { using } from "../streams.js";

/** @type {Record<number, any>} */
const streams = {};
/** @type {Uint8Array[] | undefined} */
let held;

/**
 * @param {number} fd 1 or 2.
 * @param {Uint8Array} bytes
 */
export function writeOutput(fd, bytes) {
  if (isBuilding) return look();
  if (fd === 1 && held) {
    held.push(bytes);
    wake();
  } else {
    send(fd, bytes);
  }
}

/**
 * From now on stdout waits for `releaseOutput`. The host takes away the right to write files once it sees an answer, so
 * an answer must not overtake the file work that was set off before it.
 */
export function holdOutput() {
  held = [];
}

export function releaseOutput() {
  if (!held?.length) return;
  for (const bytes of held.splice(0)) send(1, bytes);
}

/** Waits until the host has everything. */
export function finishOutput() {
  releaseOutput();
  for (const stream of Object.values(streams)) unlessClosed(() => stream.blockingFlush());
}

/**
 * @param {number} fd
 * @param {Uint8Array} bytes
 */
function send(fd, bytes) {
  const stream = (streams[fd] ??= fd === 1 ? getStdout() : getStderr());
  unlessClosed(() => {
    for (let sent = 0; sent < bytes.length;) {
      const count = Math.min(Number(stream.checkWrite()), bytes.length - sent);
      if (count > 0) stream.write(new Uint8Array(bytes.buffer, bytes.byteOffset + sent, count));
      else using(stream.subscribe(), (pollable) => pollable.block());
      sent += count;
    }
  });
}

/**
 * The host closes these streams only as it stops the program, and there is then nobody to tell.
 * @param {() => void} work
 */
function unlessClosed(work) {
  try {
    work();
  } catch (error) {
    if (!(/** @type {any} */ (error).payload)) throw error;
  }
}
