// Signs the credential on stdin as a new did:key seller, with Digital Bazaar's libraries, and prints it.
import { readFileSync } from "node:fs";
import { DataIntegrityProof } from "@digitalbazaar/data-integrity";
import * as multikey from "@digitalbazaar/ed25519-multikey";
import { createSignCryptosuite } from "@digitalbazaar/eddsa-jcs-2022-cryptosuite";
import jsigs from "jsonld-signatures";

const key = await multikey.generate();
key.controller = `did:key:${key.publicKeyMultibase}`;
key.id = `${key.controller}#${key.publicKeyMultibase}`;

const suite = new DataIntegrityProof({ signer: key.signer(), cryptosuite: createSignCryptosuite() });
suite.proof = { id: `urn:uuid:${crypto.randomUUID()}` };
const signed = await jsigs.sign(
  { ...JSON.parse(readFileSync(0, "utf8")), issuer: key.controller },
  {
    suite,
    purpose: new jsigs.purposes.AssertionProofPurpose(),
    documentLoader: (url) => Promise.reject(new Error(`JCS needs no documents, yet ${url} was asked for`)),
  },
);
console.log(JSON.stringify(signed));
