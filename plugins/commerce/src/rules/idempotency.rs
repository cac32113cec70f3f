//! Creating something at most once for each key, because agents and webhooks retry.

use sha2::{Digest, Sha256};
use toolyard_sdk::{Error, Result, Value, serde_json, sql};

use super::seller;

/// Runs `create`, or repeats its earlier answer. Call it inside a transaction.
pub fn once(
    operation: &str,
    key: &str,
    mut input: Value,
    create: impl FnOnce(Value) -> Result<Value>,
) -> Result<Value> {
    input.sort_all_objects();
    let seller = seller()?;
    let hash = Sha256::digest(input.to_string()).to_vec();
    let earlier = "SELECT request_hash, response FROM idempotency WHERE seller = $1 AND operation = $2 AND key = $3";
    match sql::first::<(Vec<u8>, String)>(earlier, (&seller, operation, key))? {
        Some((earlier_hash, response)) if earlier_hash == hash => Ok(serde_json::from_str(&response)?),
        Some(_) => Err(Error::new(
            "CONFLICT",
            "that `idempotency_key` was used with other arguments; use a new one",
        )),
        None => {
            let response = create(input)?;
            // A licence key is never stored, not even here.
            let mut kept = response.clone();
            if let Some(members) = kept.as_object_mut() {
                members.shift_remove("license_key");
            }
            sql::execute(
                "INSERT INTO idempotency VALUES ($1, $2, $3, $4, $5)",
                (&seller, operation, key, hash, kept),
            )?;
            Ok(response)
        }
    }
}
