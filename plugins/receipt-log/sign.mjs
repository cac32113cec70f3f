#!/usr/bin/env node
// Signs Toolyard delivery receipts. It needs Node 20 or later and nothing else, and uses no network.
import * as crypto from "node:crypto";
import { createReadStream, existsSync, readFileSync, writeFileSync } from "node:fs";
import { getSystemErrorMap, parseArgs } from "node:util";

const HELP = `Signs delivery receipts: a seller and a buyer both sign the SHA-256 of a file.

Usage: node sign.mjs [--key PATH] [COMMAND]

  init                 Make your identity, a new key, and print its DID
  (no command)         Print your DID
  sell FILE BUYER_DID  Print a signed offer of FILE. BUYER_DID may be a file that holds the DID
  buy FILE OFFER       Check the offer in the file OFFER, and print it countersigned

  --key PATH           Your private key (default: key.pem). Keep it secret, and back it up
  -h, --help           Print this`;

const CONTEXT = "https://www.w3.org/ns/credentials/v2";
const TYPES = ["VerifiableCredential", "DeliveryReceipt"];
const SUITE = { type: "DataIntegrityProof", cryptosuite: "eddsa-jcs-2022", proofPurpose: "assertionMethod" };
const BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
/** Multicodec's prefix for an Ed25519 public key. */
const ED25519 = Buffer.from([0xed, 0x01]);
const DID_KEY = "did:key:";

/** @typedef {Record<string, any>} JsonObject */
/** @typedef {{ key: crypto.KeyObject, did: string }} Identity */

/** @param {string} text */
function sha256(text) {
  return crypto.createHash("sha256").update(text).digest();
}

/**
 * The canonical JSON of RFC 8785.
 * @param {any} value
 * @returns {string}
 */
function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const names = Object.keys(value).sort();
  return `{${names.map((name) => `${JSON.stringify(name)}:${canonical(value[name])}`).join(",")}}`;
}

/** @param {Buffer} bytes */
function toMultibase(bytes) {
  let digits = "";
  for (let rest = BigInt(`0x${bytes.toString("hex")}`); rest > 0n; rest /= 58n) {
    digits = BASE58[Number(rest % 58n)] + digits;
  }
  return `z${"1".repeat(bytes.findIndex(Boolean))}${digits}`;
}

/**
 * The bytes that base58btc text spells, if there are exactly `length` of them.
 * @param {unknown} text
 * @param {number} length
 */
function fromMultibase(text, length) {
  if (typeof text !== "string" || !/^z[1-9A-HJ-NP-Za-km-z]{1,128}$/.test(text)) return undefined;
  const number = [...text.slice(1)].reduce((sum, digit) => sum * 58n + BigInt(BASE58.indexOf(digit)), 0n);
  const bytes = Buffer.from(number.toString(16).padStart(length * 2, "0"), "hex");
  return number > 0n && bytes.length === length && toMultibase(bytes) === text ? bytes : undefined;
}

/**
 * The Ed25519 key in a did:key, if it is one.
 * @param {string} did
 */
function publicKeyOf(did) {
  const bytes = did.startsWith(DID_KEY) ? fromMultibase(did.slice(DID_KEY.length), 34) : undefined;
  if (!bytes?.subarray(0, 2).equals(ED25519)) return undefined;
  const jwk = { kty: "OKP", crv: "Ed25519", x: bytes.toString("base64url", 2) };
  return crypto.createPublicKey({ format: "jwk", key: jwk });
}

/**
 * Whether the receipt log could verify a signature by this party.
 * @param {unknown} did
 * @returns {did is string}
 */
function isDid(did) {
  if (typeof did !== "string" || did.length > 512) return false;
  return /^did:web:[a-z0-9.-]+(%3A\d+)?(:[\w.%-]+)*$/i.test(did) || publicKeyOf(did) !== undefined;
}

/** @param {string} did A did:key. */
function verificationMethodOf(did) {
  return `${did}#${did.slice(DID_KEY.length)}`;
}

/**
 * @param {string} action
 * @param {string} path
 * @param {any} error
 */
function fileError(action, path, error) {
  return new Error(`cannot ${action} ${path}: ${getSystemErrorMap().get(error.errno)?.[1] ?? error.message}`);
}

/**
 * Reads UTF-8, or the UTF-16 that Windows PowerShell's `>` writes.
 * @param {string} path
 */
function readText(path) {
  try {
    const bytes = readFileSync(path);
    return new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-8").decode(bytes);
  } catch (error) {
    throw fileError("read", path, error);
  }
}

/** @param {string} path */
async function hashFile(path) {
  const hash = crypto.createHash("sha256");
  try {
    for await (const chunk of createReadStream(path)) hash.update(chunk);
  } catch (error) {
    throw fileError("read", path, error);
  }
  return hash.digest("hex");
}

/** @param {string} path */
function createKey(path) {
  const { privateKey } = crypto.generateKeyPairSync("ed25519");
  try {
    writeFileSync(path, privateKey.export({ type: "pkcs8", format: "pem" }), { flag: "wx", mode: 0o600 });
  } catch (error) {
    if (!existsSync(path)) throw fileError("write", path, error);
    throw new Error(`${path} exists already, and was left as it is; for another identity, add --key with a new path`);
  }
}

/**
 * @param {string} path
 * @returns {Identity}
 */
function loadIdentity(path) {
  if (!existsSync(path)) {
    throw new Error(`there is no key at ${path}; name yours with --key PATH, or make one with \`node sign.mjs init\``);
  }
  const pem = readText(path);
  const unusable = new Error(`${path} is not an unencrypted Ed25519 private key in PEM form`);
  let key;
  try {
    key = crypto.createPrivateKey({ key: pem, passphrase: "" });
  } catch {
    throw unusable;
  }
  if (key.asymmetricKeyType !== "ed25519") throw unusable;
  const publicKey = Buffer.from(String(key.export({ format: "jwk" }).x), "base64url");
  return { key, did: DID_KEY + toMultibase(Buffer.concat([ED25519, publicKey])) };
}

/**
 * What an `eddsa-jcs-2022` proof signs.
 * @param {JsonObject} document
 * @param {JsonObject} options The proof without its `proofValue`.
 */
function signedBytes(document, options) {
  return Buffer.concat([sha256(canonical(options)), sha256(canonical(document))]);
}

/**
 * The document's JSON text, with one more proof.
 * @param {JsonObject} document
 * @param {Identity} signer
 */
function withProof(document, signer) {
  const earlier = document.proof ?? [];
  const options = {
    "@context": document["@context"],
    id: `urn:uuid:${crypto.randomUUID()}`,
    ...SUITE,
    created: new Date().toISOString(),
    verificationMethod: verificationMethodOf(signer.did),
    ...(earlier.length > 0 && { previousProof: earlier[0].id }),
  };
  const proofValue = toMultibase(crypto.sign(null, signedBytes(document, options), signer.key));
  const text = JSON.stringify({ ...document, proof: [...earlier, { ...options, proofValue }] }, null, 2);
  // Only ASCII is sure to come through a Windows console's code page unchanged.
  return text.replace(/[\u0080-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * @param {JsonObject} document The offer without its `proof`.
 * @param {JsonObject} proof
 * @param {string} seller A did:key.
 */
function proofVerifies(document, { proofValue, ...options }, seller) {
  const expected = { ...SUITE, verificationMethod: verificationMethodOf(seller), previousProof: undefined };
  if (Object.entries(expected).some(([name, value]) => options[name] !== value)) return false;
  if ("@context" in options && canonical(options["@context"]) !== canonical(document["@context"])) return false;
  const key = publicKeyOf(seller);
  const signature = fromMultibase(proofValue, 64);
  return Boolean(key && signature && crypto.verify(null, signedBytes(document, options), key, signature));
}

/**
 * @param {string} path
 * @returns {JsonObject}
 */
function readOffer(path) {
  const text = readText(path);
  let offer;
  try {
    offer = JSON.parse(text);
  } catch {
    throw new Error(`${path} is not JSON; OFFER is the file that the seller's \`sell\` printed`);
  }
  // Parsing drops a repeated key, so the buyer could read one value and sign another.
  const countStrings = (/** @type {string} */ json) => json.match(/"(?:[^"\\]|\\.)*"/g)?.length;
  if (countStrings(text) !== countStrings(JSON.stringify(offer))) throw new Error(`${path} repeats a key`);
  if (offer?.["@context"]?.[0] !== CONTEXT || !TYPES.every((type) => [offer.type].flat().includes(type))) {
    throw new Error(`${path} is not an offer of a delivery receipt`);
  }
  return offer;
}

/**
 * @param {Identity} seller
 * @param {string} file
 * @param {string} named The buyer's DID, or a file that holds it.
 */
async function sell(seller, file, named) {
  const text = !named.startsWith("did:") && existsSync(named) ? readText(named) : named;
  // A shell's `$(cat buyer.did)` turns the byte order mark of UTF-16 into replacement characters.
  const buyer = text.replace(/^\ufffd+/, "").trim();
  if (!isDid(buyer)) {
    const problem = buyer ? `${JSON.stringify(named)} is not an Ed25519 did:key or a did:web` : "no buyer is named";
    throw new Error(`${problem}; ask the buyer for the DID that their \`node sign.mjs\` prints`);
  }
  if (buyer === seller.did) throw new Error("that DID is your own; the buyer must be another party");
  const offer = {
    "@context": [CONTEXT],
    id: `urn:uuid:${crypto.randomUUID()}`,
    type: TYPES,
    issuer: seller.did,
    credentialSubject: { id: buyer, fileSha256: await hashFile(file) },
  };
  return withProof(offer, seller);
}

/**
 * @param {Identity} buyer
 * @param {string} file
 * @param {string} offerPath
 */
async function buy(buyer, file, offerPath) {
  const { proof, ...offer } = readOffer(offerPath);
  const proofs = [proof ?? []].flat();
  const subject = offer.credentialSubject;
  const seller = offer.issuer?.id ?? offer.issuer;

  if (proofs.length > 1) throw new Error(`${offerPath} is already countersigned`);
  if (!subject?.id) throw new Error(`the offer names no buyer; ask the seller for one made out to ${buyer.did}`);
  if (subject.id !== buyer.did) {
    throw new Error(`the offer is for another buyer, ${JSON.stringify(subject.id)}; your key's DID is ${buyer.did}`);
  }
  if (String(subject.fileSha256).toLowerCase() !== (await hashFile(file))) {
    throw new Error(`the offer is for another file: its fileSha256 is not the SHA-256 of ${file}`);
  }
  if (!isDid(seller)) throw new Error("the offer's issuer is not an Ed25519 did:key or a did:web");
  if (seller === buyer.did) throw new Error("the offer names you as both the seller and the buyer");
  if (typeof proofs[0]?.id !== "string") throw new Error("the offer has no seller's proof with an id to countersign");
  if (!seller.startsWith(DID_KEY)) {
    console.error(`note: the proof of ${seller} cannot be checked offline; verify_delivery_receipt checks it`);
  } else if (!proofVerifies(offer, proofs[0], seller)) {
    throw new Error("the seller's proof does not verify, so the offer was altered or is not theirs");
  }
  return withProof({ ...offer, proof: proofs }, buyer);
}

function parseCommandLine() {
  try {
    return parseArgs({
      allowPositionals: true,
      options: { key: { type: "string" }, help: { type: "boolean", short: "h" } },
    });
  } catch {
    throw new Error("the only options are --key PATH and --help");
  }
}

/** Runs the command line, and returns what to print. */
async function run() {
  const { values, positionals } = parseCommandLine();
  if (values.help) return HELP;
  const keyPath = values.key ?? "key.pem";
  const [command, ...operands] = positionals;
  switch (command) {
    case undefined:
      return loadIdentity(keyPath).did;
    case "init":
      if (operands.length > 0) throw new Error("init takes no arguments; name the key's file with --key PATH");
      createKey(keyPath);
      return loadIdentity(keyPath).did;
    case "sell":
      if (operands.length !== 2) throw new Error("sell needs a file and a buyer: node sign.mjs sell FILE BUYER_DID");
      return sell(loadIdentity(keyPath), operands[0], operands[1]);
    case "buy":
      if (operands.length !== 2) throw new Error("buy needs a file and an offer: node sign.mjs buy FILE OFFER");
      return buy(loadIdentity(keyPath), operands[0], operands[1]);
    default:
      throw new Error(`${JSON.stringify(command)} is not a command; see \`node sign.mjs --help\``);
  }
}

try {
  console.log(await run());
} catch (error) {
  const message = error instanceof Error ? error.message : String(error);
  console.error(`error: ${message.replace(/\s*\n\s*/g, " ")}`);
  process.exitCode = 1;
}
