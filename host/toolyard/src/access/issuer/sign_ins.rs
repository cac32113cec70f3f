//! A sign-in has one secret at a time: first its code, and then each refresh token in turn.

use std::collections::HashMap;

use base64::prelude::*;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, TransactionBehavior};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{ACCESS_SECONDS, Denied, Issuer, denied, random_text};
use crate::access::Keyring;
use crate::{Error, Home};

const CODE_SECONDS: i64 = 120;
const REFRESH_SECONDS: i64 = 30 * 24 * 3600;
const MAX_FOR_EACH_KEY: i64 = 200;

/// What a person has agreed to.
pub(crate) struct SignIn {
    /// From [`Keyring::reference`].
    pub key: String,
    pub client: String,
    pub challenge: String,
    pub redirect_uri: String,
}

/// What a client brings to the token endpoint.
pub(crate) struct Presented {
    pub secret: String,
    pub client: String,
    /// For a code: the PKCE verifier, and the redirect if the client repeats it.
    pub proof: Option<(String, Option<String>)>,
}

fn hash(secret: &str) -> Vec<u8> {
    Sha256::digest(secret).to_vec()
}

impl SignIn {
    /// Stores the sign-in, and returns its code. This blocks.
    pub fn begin(&self, home: &Home) -> Result<String, Error> {
        let (id, now) = (uuid::Uuid::new_v4().simple().to_string(), Timestamp::now().as_second());
        let code = format!("{id}.{}", random_text());
        home.with_records(|records| {
            let surplus = "SELECT id FROM sign_ins WHERE key = ?2 ORDER BY expires DESC LIMIT -1 OFFSET ?3";
            records.execute(
                &format!("DELETE FROM sign_ins WHERE expires <= ?1 OR id IN ({surplus})"),
                (now, &self.key, MAX_FOR_EACH_KEY),
            )?;
            let row =
                (&id, &self.key, &self.client, hash(&code), now + CODE_SECONDS, &self.challenge, &self.redirect_uri);
            records.execute("INSERT INTO sign_ins VALUES (?, ?, ?, ?, ?, ?, ?)", row).map(|_| code)
        })
    }
}

/// The sign-ins that were ended, each with the time by which its access tokens have expired. This blocks.
pub(super) fn cancelled(home: &Home) -> Result<HashMap<String, i64>, Error> {
    home.with_records(|records| {
        records
            .prepare("SELECT id, expires FROM sign_ins WHERE secret_hash = x''")?
            .query_map([], |row| row.try_into())?
            .collect()
    })
}

impl Issuer {
    /// Takes a code or a refresh token, and gives tokens. This blocks.
    pub fn exchange(
        &self,
        home: &Home,
        keyring: &Keyring,
        presented: &Presented,
    ) -> Result<Result<Value, Denied>, Error> {
        let (id, now) = (presented.secret.split('.').next().unwrap_or_default(), Timestamp::now().as_second());
        let next = format!("{id}.{}", random_text());
        home.with_records(|records| {
            let transaction = records.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let find = "SELECT key, secret_hash, challenge, redirect_uri FROM sign_ins WHERE id = ? AND client = ? AND expires > ?";
            let found = transaction.query_row(find, (id, &presented.client, now), |row| <(String, Vec<u8>, Option<String>, Option<String>)>::try_from(row));
            let Some((key, secret_hash, challenge, redirect_uri)) = found.optional()? else {
                return Ok(Err(denied("invalid_grant", "this code or refresh token is unknown, has expired, or is another client's")));
            };
            let is_proven = match (&presented.proof, challenge) {
                (Some((verifier, redirect)), Some(challenge)) => BASE64_URL_SAFE_NO_PAD.encode(hash(verifier)) == challenge && (redirect.is_none() || *redirect == redirect_uri),
                (proof, challenge) => proof.is_none() && challenge.is_none(),
            };
            // A secret that comes twice has been copied, and there is no telling who has the copy.
            let answer = if secret_hash == hash(&presented.secret) && is_proven && keyring.by_reference(&key).is_some() {
                let rotate = "UPDATE sign_ins SET secret_hash = ?, expires = ?, challenge = NULL, redirect_uri = NULL WHERE id = ?";
                transaction.execute(rotate, (hash(&next), now + REFRESH_SECONDS, id))?;
                Ok(self.tokens(id, &key, &next))
            } else {
                transaction.execute("UPDATE sign_ins SET secret_hash = x'', expires = ? WHERE id = ?", (now + ACCESS_SECONDS, id))?;
                self.cancel(id);
                Err(denied("invalid_grant", "it was used before, its verifier or redirect is wrong, or its key is gone; sign in again"))
            };
            transaction.commit().map(|()| answer)
        })
    }
}
