// The standard streams, as Node's streams.

import { Buffer } from "node:buffer";
import { Readable, Writable } from "node:stream";
import { getStdin } from "wasi:cli/stdin@0.2.12";

import { markAsStanding, schedule } from "../loop.js";
import { needInstance } from "../phase.js";
import { asBuffer } from "./buffer.js";
import { writeOutput } from "./output.js";

const READ_BYTES = 1n << 16n;

const encoder = new TextEncoder();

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
  if (bytes.length === 0) return schedule(reading);
  const isFlowing = stdin.readableFlowing && stdin.readableLength === 0 && !stdin.destroyed;
  if (!isFlowing || stdin.readableEncoding || stdin.listenerCount("data") === 0) return stdin.push(asBuffer(bytes));
  // `push` would come to the same, and then ask for more by way of a tick.
  schedule(reading);
  stdin.emit("data", asBuffer(bytes));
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
  /** @type {(...args: any[]) => boolean} Plain text needs none of a stream's queue and callbacks. */
  const write = (...args) => {
    const { corked, defaultEncoding } = /** @type {any} */ (stream)._writableState;
    const isPlain = args.length === 1 && typeof args[0] === "string" && defaultEncoding === "utf8";
    if (!isPlain || corked || !stream.writable) return Reflect.apply(Writable.prototype.write, stream, args);
    writeOutput(fd, encoder.encode(args[0]));
    return true;
  };
  return Object.assign(stream, { fd, write });
}

export const stdout = outputStream(1);
export const stderr = outputStream(2);
