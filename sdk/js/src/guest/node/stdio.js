// The standard streams, as Node's streams.

import { Buffer } from "node:buffer";
import { Readable, Writable } from "node:stream";
import { getStdin } from "wasi:cli/stdin@0.2.12";

import { markAsStanding, schedule } from "../loop.js";
import { needInstance } from "../phase.js";
import { asBuffer } from "./buffer.js";
import { writeOutput } from "./output.js";

const READ_BYTES = 1n << 16n;

/** @type {any} */
let input;

/** @type {import("../loop.js").Task} */
const reading = { run: readInput, keepsAlive: true };

/** @type {{ onEnd?: () => void }} */
export const inputHooks = {};

export const stdin = Object.assign(
  new Readable({
    read() {
      needInstance("reading stdin");
      input ??= getStdin();
      reading.pollable ??= input.subscribe();
      markAsStanding(reading);
      schedule(reading);
    },
  }),
  { fd: 0, ref: () => keepAlive(true), unref: () => keepAlive(false) },
);
stdin.on("pause", () => keepAlive(false));
stdin.on("resume", () => keepAlive(true));

/**
 * @param {boolean} keepsAlive
 * @returns {Readable}
 */
function keepAlive(keepsAlive) {
  reading.keepsAlive = keepsAlive;
  return stdin;
}

function readInput() {
  let bytes;
  try {
    bytes = input.read(READ_BYTES);
  } catch {
    stdin.push(null);
    return inputHooks.onEnd?.();
  }
  if (bytes.length > 0) stdin.push(asBuffer(bytes));
  else schedule(reading);
}

/** @param {number} fd */
function outputStream(fd) {
  const stream = new Writable({
    decodeStrings: false,
    // Writes never wait here, so the writer need never wait for `drain`.
    highWaterMark: 2 ** 30,
    write(chunk, encoding, done) {
      writeOutput(fd, Buffer.from(chunk, typeof chunk === "string" ? encoding : undefined));
      done();
    },
  });
  return Object.assign(stream, { fd });
}

export const stdout = outputStream(1);
export const stderr = outputStream(2);
