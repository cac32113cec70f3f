#!/usr/bin/env node
// Activates this package with your licence key, and unseals it. It then runs offline.
//
//   node activate.cjs KEY         activate; later runs need no key
//   node activate.cjs --release   give up this device's seat
//
// TOOLYARD_DEVICE_ID names this device, as for CI machines that should share one seat.
"use strict";
const crypto = require("node:crypto");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");

const REFUSALS = {
  NOT_FOUND: "that licence key is not one for this package",
  EXPIRED: "that licence has expired",
  REVOKED: "that licence has been revoked",
  NOT_ACTIVATED: "this device has no seat on that licence",
  TOO_MANY_ACTIVATIONS: "that licence has no free seat; run this with --release on another device, or ask the seller",
};

const vault = JSON.parse(fs.readFileSync(path.join(__dirname, "sealed.json"), "utf8"));
const sha256 = (text) => crypto.createHash("sha256").update(text).digest("hex");
const dataFolder = process.env.XDG_DATA_HOME || process.env.LOCALAPPDATA || path.join(os.homedir(), ".local", "share");
// Outside node_modules, so that it outlives a reinstall.
const cacheFile = path.join(dataFolder, "toolyard-licenses", `${sha256(vault.public_key + vault.api_url).slice(0, 32)}.json`);

function readOr(file, fallback) {
  try {
    return fs.readFileSync(file, "utf8");
  } catch {
    return fallback;
  }
}

// By renaming, since some package managers hard-link files into a shared store.
function replace(file, contents, mode) {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(`${file}.${process.pid}.tmp`, contents, { mode });
  fs.renameSync(`${file}.${process.pid}.tmp`, file);
}

async function ask(action, body) {
  const url = `${vault.api_url}/public/licenses/${action}`;
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, { ...request, signal: AbortSignal.timeout(30_000) }).catch((error) => {
    throw new Error(`the seller's server, ${url}, could not be reached (${error.cause?.code ?? error.message})`);
  });
  const answer = await response.json().catch(() => ({}));
  if (answer.code !== "VALID") {
    const problem = `the seller's server answered ${response.status} ${answer.error?.message ?? ""}`;
    throw new Error(answer.code in REFUSALS ? `${REFUSALS[answer.code]} (${answer.code})` : problem);
  }
  return answer;
}

function unseal(contentKey) {
  // All are decrypted before any is written.
  const modules = Object.entries(vault.modules).map(([name, encoded]) => {
    const bytes = Buffer.from(encoded, "base64");
    const cipher = crypto.createDecipheriv("aes-256-gcm", Buffer.from(contentKey, "base64url"), bytes.subarray(0, 12));
    cipher.setAAD(Buffer.from(name)).setAuthTag(bytes.subarray(-16));
    try {
      return [path.join(__dirname, name), Buffer.concat([cipher.update(bytes.subarray(12, -16)), cipher.final()])];
    } catch {
      throw new Error(`${name} is damaged; install the package again`);
    }
  });
  for (const [file, code] of modules) replace(file, code, fs.statSync(file).mode);
}

async function main(args) {
  const cache = { content_keys: {}, ...JSON.parse(readOr(cacheFile, "{}")) };
  const typed = args.filter((arg) => !arg.startsWith("--")).join("");
  const license_key = typed || process.env[vault.license_variable] || cache.license_key;
  // Hashed with the product's key, so that sellers cannot recognise a machine between them.
  const ownId = () => sha256(vault.public_key + (readOr("/etc/machine-id", "").trim() || os.hostname())).slice(0, 32);
  const device_id = process.env.TOOLYARD_DEVICE_ID || cache.device_id || ownId();
  if (!license_key) throw new Error(`give your licence key: node "${__filename}" KEY, or set ${vault.license_variable}`);

  if (args.includes("--release")) {
    await ask("release", { license_key, device_id });
    fs.rmSync(cacheFile, { force: true });
    return "this device's seat is free";
  }
  const isKnown = license_key === cache.license_key && device_id === cache.device_id;
  const known = isKnown && !typed && cache.content_keys[vault.sealed_key];
  const contentKey = known || (await ask("activate", { license_key, device_id, sealed_key: vault.sealed_key })).content_key;
  unseal(contentKey);
  const content_keys = { ...cache.content_keys, [vault.sealed_key]: contentKey };
  try {
    replace(cacheFile, JSON.stringify({ license_key, device_id, content_keys }), 0o600);
  } catch (error) {
    return `activated, but a reinstall will need the key again (${error.message})`;
  }
  return "activated";
}

main(process.argv.slice(2)).then(
  (outcome) => console.log(`${vault.package}: ${outcome}.`),
  (error) => {
    console.error(`${vault.package}: ${error.message}.`);
    // On install, a missing licence must not fail everything else that is being installed.
    process.exitCode = process.argv.includes("--if-licensed") ? 0 : 1;
  },
);
