// Checks a receipt proof by docs/reference/journal.md alone, sharing no code with the host.
// Usage: node check-proof.js PUBLIC_KEY_HEX < proof.json
// Prints the proven entry, or says why not and exits 1.
import { createHash, createPublicKey, verify } from "node:crypto";
import { readFileSync } from "node:fs";

function demand(condition, complaint) {
  if (!condition) throw new Error(complaint);
}

function hex(text, digits, what) {
  const spelled = typeof text === "string" && text.length === digits && !/[^0-9a-f]/.test(text);
  demand(spelled, `${what} is not ${digits} lower-case hex digits`);
  return Buffer.from(text, "hex");
}

function canonical(value) {
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  const names = Object.keys(value).sort();
  return `{${names.map((name) => `${JSON.stringify(name)}:${canonical(value[name])}`).join(",")}}`;
}

const sha256 = (...parts) => createHash("sha256").update(Buffer.concat(parts)).digest();
const leaf = (line) => sha256(Buffer.of(0), Buffer.from(line));
const node = (left, right) => sha256(Buffer.of(1), left, right);

function split(count) {
  let power = 1;
  while (power * 2 < count) power *= 2;
  return power;
}

function climb(hash, index, count, path) {
  if (count === 1) {
    demand(path.length === 0, "the path is too long");
    return hash;
  }
  demand(path.length > 0, "the path is too short");
  const [top, below, k] = [path.at(-1), path.slice(0, -1), split(count)];
  return index < k ? node(climb(hash, index, k, below), top) : node(top, climb(hash, index - k, count - k, below));
}

function provenEntry(proof, trustedKey) {
  demand(proof?.kind === "proof" && proof.format === 1, "not a proof of format 1");
  demand(proof.seal?.kind === "seal" && proof.seal.format === 1, "not a seal of format 1");

  const x = hex(trustedKey, 64, "the trusted key").toString("base64url");
  const key = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
  const { sig, ...seal } = proof.seal;
  demand(verify(null, Buffer.from(canonical(seal)), key, hex(sig, 128, "the signature")), "the signature is wrong");

  const { entry, index, path } = proof;
  demand(Number.isInteger(index) && index >= 0 && index < seal.count, "the index is outside the batch");
  demand(typeof entry === "string" && entry.isWellFormed(), "the entry is not a string");
  demand(Array.isArray(path), "the path is not an array");
  const siblings = path.map((hash) => hex(hash, 64, "a hash in the path"));
  const root = climb(leaf(entry), index, seal.count, siblings);
  demand(root.equals(hex(seal.root, 64, "the root")), "the entry does not lead to the root");

  demand(JSON.parse(entry).seq === seal.first + index, "the entry's seq is not its place");
  return entry;
}

try {
  console.log(provenEntry(JSON.parse(readFileSync(0, "utf8")), process.argv[2]));
} catch (error) {
  console.error(`rejected: ${error.message}`);
  process.exitCode = 1;
}
