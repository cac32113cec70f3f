//! A sign-in has one secret at a time: first its code, and then each refresh token in turn.

use std::collections::HashSet;

use base64::prelude::*;
use jiff::Timestamp;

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
        home.edit_records("sign_ins", |records| {
            let surplus = "SELECT id FROM sign_ins WHERE key = ?2 ORDER BY expires DESC LIMIT ?3 OFFSET ?3";
            records.execute(
                &format!("DELETE FROM sign_ins WHERE expires <= ?1 OR id IN ({surplus})"),
                &[&now, &self.key, &MAX_FOR_EACH_KEY],
            )?;
            let Self { key, client, challenge, redirect_uri } = self;
            let insert = "INSERT INTO sign_ins VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)";
            records
                .execute(insert, &[&id, key, client, &hash(&code), &(now + CODE_SECONDS), challenge, redirect_uri])
                .map(|()| code)
        })
    }
}

/// The sign-ins that were ended, and may still have access tokens. This blocks.
pub(super) fn cancelled(home: &Home) -> Result<HashSet<String>, Error> {
    let mut ids = HashSet::new();
    let find = "SELECT id FROM sign_ins WHERE length(secret_hash) = 0";
    home.read_records(|records| records.for_each(find, &[], |row| row.get(0).map(|id| _ = ids.insert(id))))?;
    Ok(ids)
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
        let (next, mut has_ended) = (format!("{id}.{}", random_text()), false);
        let answer = home.edit_records("sign_ins", |records| {
            let find = "SELECT key, secret_hash, challenge, redirect_uri FROM sign_ins WHERE id = ?1 \
                AND client = ?2 AND expires > ?3";
            let mut found = None::<(String, Vec<u8>, Option<String>, Option<String>)>;
            records.for_each(find, &[&id.replace('\0', "?"), &presented.client.replace('\0', "?"), &now], |row| {
                found = Some((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?));
                Ok(())
            })?;
            let Some((key, secret_hash, challenge, redirect_uri)) = found else {
                return Ok(Err(denied(
                    "invalid_grant",
                    "this code or refresh token is unknown, has expired, or is \
                     another client's",
                )));
            };
            let is_proven = match (&presented.proof, challenge) {
                (Some((verifier, redirect)), Some(challenge)) => {
                    BASE64_URL_SAFE_NO_PAD.encode(hash(verifier)) == challenge
                        && (redirect.is_none() || *redirect == redirect_uri)
                }
                (proof, challenge) => proof.is_none() && challenge.is_none(),
            };
            let rotate = "UPDATE sign_ins SET secret_hash = ?1, expires = ?2, challenge = NULL, \
                redirect_uri = NULL WHERE id = ?3";
            if secret_hash == hash(&presented.secret) && is_proven && keyring.by_reference(&key).is_some() {
                return records
                    .execute(rotate, &[&hash(&next), &(now + REFRESH_SECONDS), &id])
                    .map(|()| Ok(self.tokens(id, &key, &next)));
            }
            // A secret that comes twice has been copied, and there is no telling who has the copy.
            records.execute(rotate, &[&Vec::<u8>::new(), &(now + ACCESS_SECONDS), &id])?;
            has_ended = !secret_hash.is_empty();
            Ok(Err(denied(
                "invalid_grant",
                "it was used before, its verifier or redirect is wrong, or \
                 its key is gone; sign in again",
            )))
        })?;
        if has_ended {
            self.reload(home)?;
            // Saving the keys has every other process read the ended sign-ins too.
            home.edit_keys(|_| Ok(()))?;
        }
        Ok(answer)
    }
}
