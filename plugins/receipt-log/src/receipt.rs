//! What makes a delivery receipt valid.

use ed25519_dalek::VerifyingKey;
use jiff::Timestamp;
use toolyard_sdk::{Value, data, json, serde_json};

use crate::{did, proof};

const CONTEXT: &str = "https://www.w3.org/ns/credentials/v2";
const MAX_BYTES: usize = 64 << 10;

#[data]
pub struct Verdict {
    pub valid: bool,
    pub state: State,
    /// Why it is not valid.
    pub reasons: Vec<String>,
}

#[data]
#[derive(Debug, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Countersigned,
    SellerOnly,
    Invalid,
}

/// A receipt of the right shape.
pub struct Receipt {
    pub document: Value,
    pub id: String,
    pub seller: String,
    pub buyer: String,
    pub file_sha256: String,
}

pub fn normal_hash(text: &str) -> Option<String> {
    (text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| text.to_lowercase())
}

fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(many) => many,
        one => std::slice::from_ref(one),
    }
}

pub fn verify(given: Value, file_sha256: Option<&str>) -> (Verdict, Option<Receipt>) {
    let mut reasons = Vec::new();
    let receipt = match parse(given) {
        Ok(document) => read(document, &mut reasons),
        Err(reason) => {
            reasons.push(reason);
            None
        }
    };
    if let Some(receipt) = &receipt {
        if file_sha256.is_some_and(|hash| hash != receipt.file_sha256) {
            reasons.push("the receipt is for another file: its `fileSha256` differs".into());
        }
        check_proofs(receipt, &mut reasons);
    }
    let state = match &receipt {
        Some(receipt) if reasons.is_empty() && one_or_many(&receipt.document["proof"]).len() == 2 => {
            State::Countersigned
        }
        Some(_) if reasons.is_empty() => State::SellerOnly,
        _ => State::Invalid,
    };
    if state == State::SellerOnly {
        reasons.push("the buyer has not countersigned".into());
    }
    (
        Verdict {
            valid: state == State::Countersigned,
            state,
            reasons,
        },
        receipt,
    )
}

/// Reads only JSON that every other verifier would read the same way.
fn parse(given: Value) -> Result<Value, String> {
    let text = given.as_str().map_or_else(
        || given.to_string(),
        |text| text.trim_start_matches('\u{feff}').to_owned(),
    );
    if text.len() > MAX_BYTES {
        return Err(format!(
            "the receipt is larger than the limit of {} KiB",
            MAX_BYTES >> 10
        ));
    }
    let document: Value = serde_json::from_str(&text).map_err(|error| format!("the receipt is not JSON: {error}"))?;
    // Parsing drops a repeated key, and its quotes with it.
    let quotes = |json: &str| json.replace(r"\\", "").replace(r#"\""#, "").matches('"').count();
    match document {
        _ if quotes(&text) != quotes(&document.to_string()) => Err("the receipt repeats a key".into()),
        _ if has_inexact_number(&document) => {
            Err("the receipt holds an integer too large for a signature to cover exactly".into())
        }
        Value::Object(_) => Ok(document),
        _ => Err("the receipt is not a JSON object".into()),
    }
}

fn has_inexact_number(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_i128().is_some_and(|integer| integer.unsigned_abs() > 1 << 53),
        Value::Array(items) => items.iter().any(has_inexact_number),
        Value::Object(members) => members.values().any(has_inexact_number),
        _ => false,
    }
}

fn read(document: Value, reasons: &mut Vec<String>) -> Option<Receipt> {
    let is_uuid = |text: &str| {
        text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
    };
    let a_did = |value: &Value| {
        value
            .as_str()
            .filter(|text| text.starts_with("did:") && text.len() <= 512 && !text.contains(['#', '?', '/']))
            .map(str::to_owned)
    };
    let subject = &document["credentialSubject"];
    let types = one_or_many(&document["type"]);

    let has_types = ["VerifiableCredential", "DeliveryReceipt"]
        .iter()
        .all(|kind| types.contains(&json!(kind)));
    if document["@context"][0] != CONTEXT {
        reasons.push(format!("`@context` must start with {CONTEXT}"));
    }
    if !has_types {
        reasons.push("`type` must hold VerifiableCredential and DeliveryReceipt".into());
    }
    let mut require = |found: Option<String>, reason: &str| {
        if found.is_none() {
            reasons.push(reason.to_owned());
        }
        found
    };
    let id = require(
        document["id"]
            .as_str()
            .map(str::to_lowercase)
            .filter(|id| id.strip_prefix("urn:uuid:").is_some_and(is_uuid)),
        "`id` must be a urn:uuid:",
    );
    let seller = require(
        a_did(&document["issuer"]).or(a_did(&document["issuer"]["id"])),
        "`issuer` must be the seller's DID",
    );
    let buyer = require(a_did(&subject["id"]), "`credentialSubject.id` must be the buyer's DID");
    let file_sha256 = require(
        subject["fileSha256"].as_str().and_then(normal_hash),
        "`credentialSubject.fileSha256` must be 64 hex digits",
    );
    if let Err(problem) = check_period(&document, Some("validFrom"), "validUntil") {
        reasons.push(format!("the receipt is not in force: {problem}"));
    }
    Some(Receipt {
        id: id?,
        seller: seller?,
        buyer: buyer?,
        file_sha256: file_sha256?,
        document,
    })
}

fn check_period(holder: &Value, from: Option<&str>, until: &str) -> Result<(), String> {
    const CLOCK_SKEW: jiff::SignedDuration = jiff::SignedDuration::from_mins(5);
    let time = |member: &str| {
        holder
            .get(member)
            .map(|value| {
                value
                    .as_str()
                    .and_then(|text| text.parse::<Timestamp>().ok())
                    .ok_or_else(|| format!("its `{member}` is not a time"))
            })
            .transpose()
    };
    match (from.map(time).transpose()?.flatten(), time(until)?) {
        (Some(start), _) if start > Timestamp::now() + CLOCK_SKEW => Err("it starts in the future".into()),
        (_, Some(end)) if end < Timestamp::now() => Err(format!("its `{until}` has passed")),
        _ => Ok(()),
    }
}

fn check_proof(party: &str, document: &Value, proof: &Value) -> Result<VerifyingKey, String> {
    let key = did::key_of(
        party,
        proof["verificationMethod"]
            .as_str()
            .ok_or("it has no `verificationMethod`")?,
    )?;
    proof::verify(document, proof, &key)?;
    check_period(proof, None, "expires")?;
    Ok(key)
}

fn check_proofs(receipt: &Receipt, reasons: &mut Vec<String>) {
    const SAME_PARTY: &str = "the seller and the buyer must be different parties, with different keys";
    if receipt.seller.eq_ignore_ascii_case(&receipt.buyer) {
        reasons.push(SAME_PARTY.into());
        return;
    }
    let (by_seller, by_buyer) = match one_or_many(&receipt.document["proof"]) {
        [by_seller] => (by_seller, None),
        [by_seller, by_buyer] => (by_seller, Some(by_buyer)),
        _ => {
            reasons.push("`proof` must hold the seller's proof, and then the buyer's".into());
            return;
        }
    };
    let mut signed = proof::without(&receipt.document, "proof");
    let seller_key = match by_seller.get("previousProof") {
        Some(_) => Err("it comes first, so it can have no `previousProof`".into()),
        None => check_proof(&receipt.seller, &signed, by_seller),
    };
    signed["proof"] = json!([by_seller]);
    let buyer_key = by_buyer.map(|by_buyer| match one_or_many(&by_buyer["previousProof"]) {
        [previous] if previous.is_string() && *previous == by_seller["id"] => {
            check_proof(&receipt.buyer, &signed, by_buyer)
        }
        _ => Err("its `previousProof` is not the `id` of the seller's proof".into()),
    });
    if let Err(problem) = &seller_key {
        reasons.push(format!("the seller's proof fails: {problem}"));
    }
    match buyer_key {
        Some(Err(problem)) => reasons.push(format!("the buyer's proof fails: {problem}")),
        Some(key) if key == seller_key => reasons.push(SAME_PARTY.into()),
        _ => {}
    }
}
