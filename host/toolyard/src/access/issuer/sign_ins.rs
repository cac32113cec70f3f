//! A sign-in has one secret at a time: first its code, and then each refresh token in turn.

use std::collections::HashSet;

use base64::prelude::*;
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use toolyard_store::Store;
use toolyard_store::records::Records;

use super::super::Keyring;
use super::{ACCESS_SECONDS, Denied, Issuer, denied};
use crate::error::Error;
use crate::key_file::edit_keys;
use crate::token::{random_text, short_digest};

const CODE_SECONDS: i64 = 120;
const REFRESH_SECONDS: i64 = 30 * 24 * 3600;
/// Connections that share a sign-in refresh at the same moment, so the token just replaced works this much longer.
const GRACE_SECONDS: i64 = 30;
const MAX_FOR_EACH_KEY: i64 = 200;

/// What a person has agreed to.
pub(crate) struct SignIn {
    /// Names the key, as [`Keyring::reference`] does.
    pub key: String,
    pub client: String,
    pub challenge: String,
    pub redirect_uri: String,
    /// Names one showing of the consent page.
    pub page: String,
}

/// What has come of a person's agreeing.
pub(crate) enum Begun {
    New(String),
    /// The page was sent twice, as by a double click, and this is the code that it got the first time.
    Repeated(String),
    /// The page was sent before, and its code has been used.
    Used,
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

/// A row of `sign_ins`.
struct Stored {
    key: String,
    /// The hash is empty once the sign-in has been ended.
    secret_hash: Vec<u8>,
    /// The challenge and the redirect are kept until the code has been exchanged.
    challenge: Option<String>,
    redirect_uri: Option<String>,
    expires: i64,
}

impl Stored {
    /// The sign-in with this id, if it is this client's and has not expired.
    async fn find(records: &mut dyn Records, id: &str, client: &str, now: i64) -> Result<Option<Self>, Error> {
        let find = "SELECT key, secret_hash, challenge, redirect_uri, expires FROM sign_ins
                    WHERE id = ?1 AND client = ?2 AND expires > ?3";
        // PostgreSQL refuses text with a zero byte, and no id has one.
        let text = |sent: &str| sent.replace('\0', "?").as_str().into();
        let rows = records.query(find, vec![text(id), text(client), now.into()]).await?;
        let Some(row) = rows.first() else { return Ok(None) };
        Ok(Some(Self {
            key: row.text(0)?.into(),
            secret_hash: row.bytes(1)?.into(),
            challenge: row.optional_text(2)?.map(Into::into),
            redirect_uri: row.optional_text(3)?.map(Into::into),
            expires: row.integer(4)?,
        }))
    }

    fn is_proven_by(&self, presented: &Presented) -> bool {
        let has_proof = match (&presented.proof, &self.challenge) {
            (Some((verifier, redirect)), Some(challenge)) => {
                BASE64_URL_SAFE_NO_PAD.encode(hash(verifier)) == *challenge
                    && (redirect.is_none() || *redirect == self.redirect_uri)
            }
            (proof, challenge) => proof.is_none() && challenge.is_none(),
        };
        has_proof && self.secret_hash == hash(&presented.secret)
    }

    fn was_just_given(&self, refresh_token: &str, now: i64) -> bool {
        let given = self.expires - REFRESH_SECONDS;
        self.secret_hash == hash(refresh_token) && now - given <= GRACE_SECONDS
    }
}

/// The sign-ins that were ended, and may still have access tokens.
pub(super) async fn cancelled(store: &dyn Store) -> Result<HashSet<String>, Error> {
    let find = "SELECT id FROM sign_ins WHERE length(secret_hash) = 0";
    let rows = store.read_records().await?.query(find, Vec::new()).await?;
    rows.iter().map(|row| Ok(row.text(0)?.to_owned())).collect()
}

async fn replace_secret(
    mut records: Box<dyn Records>,
    id: &str,
    secret_hash: Vec<u8>,
    expires: i64,
) -> Result<(), Error> {
    let replace =
        "UPDATE sign_ins SET secret_hash = ?1, expires = ?2, challenge = NULL, redirect_uri = NULL WHERE id = ?3";
    records
        .query(replace, vec![secret_hash.into(), expires.into(), id.into()])
        .await?;
    Ok(records.commit().await?)
}

impl Issuer {
    /// Stores a sign-in, and returns its code.
    pub async fn begin(&self, sign_in: &SignIn) -> Result<Begun, Error> {
        // Only a code's hash is stored, so the code is made from the signing key in a way that can be repeated.
        let SignIn {
            key,
            client,
            challenge,
            redirect_uri,
            page,
        } = sign_in;
        let secret = self.derive_secret("code", json!([key, client, challenge, redirect_uri, page]));
        let id = short_digest(&secret, 32);
        let code = format!("{id}.{secret}");
        let now = Timestamp::now().as_second();
        let mut records = self.store.edit_records("sign_ins").await?;
        if let Some(stored) = Stored::find(&mut *records, &id, client, now).await? {
            return Ok(if stored.challenge.is_some() {
                Begun::Repeated(code)
            } else {
                Begun::Used
            });
        }
        let make_room = "DELETE FROM sign_ins WHERE expires <= ?1
                         OR id IN (SELECT id FROM sign_ins WHERE key = ?2 ORDER BY expires DESC LIMIT ?3 OFFSET ?3)";
        records
            .query(
                make_room,
                vec![now.into(), sign_in.key.as_str().into(), MAX_FOR_EACH_KEY.into()],
            )
            .await?;
        let row = vec![
            id.as_str().into(),
            sign_in.key.as_str().into(),
            sign_in.client.as_str().into(),
            hash(&code).into(),
            (now + CODE_SECONDS).into(),
            sign_in.challenge.as_str().into(),
            sign_in.redirect_uri.as_str().into(),
        ];
        records
            .query("INSERT INTO sign_ins VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)", row)
            .await?;
        records.commit().await?;
        Ok(Begun::New(code))
    }

    /// Takes a code or a refresh token, and gives tokens.
    pub async fn exchange(&self, keyring: &Keyring, presented: &Presented) -> Result<Result<Value, Denied>, Error> {
        let id = presented.secret.split('.').next().unwrap_or_default();
        let now = Timestamp::now().as_second();
        let mut records = self.store.edit_records("sign_ins").await?;
        let Some(stored) = Stored::find(&mut *records, id, &presented.client, now).await? else {
            let why = "this code or refresh token is unknown, has expired, or is another client's";
            return Ok(Err(denied("invalid_grant", why)));
        };
        // A refresh token's successor can be made again, so that all who bring it within the grace get the same one.
        // A code's cannot, since a code works only once.
        let next = if presented.proof.is_none() && stored.challenge.is_none() {
            format!("{id}.{}", self.derive_secret("refresh", json!(presented.secret)))
        } else {
            format!("{id}.{}", random_text())
        };
        if keyring.by_reference(&stored.key).is_some() {
            if stored.is_proven_by(presented) {
                replace_secret(records, id, hash(&next), now + REFRESH_SECONDS).await?;
                return Ok(Ok(self.tokens(id, &stored.key, &next)));
            }
            if stored.was_just_given(&next, now) {
                return Ok(Ok(self.tokens(id, &stored.key, &next)));
            }
        }
        // A secret that comes twice has been copied, and there is no telling who has the copy.
        replace_secret(records, id, Vec::new(), now + ACCESS_SECONDS).await?;
        if !stored.secret_hash.is_empty() {
            if let Some((_, key)) = keyring
                .by_reference(&stored.key)
                .and_then(|caller| caller.label.clone())
            {
                tracing::warn!("a sign-in with the key {key} was ended, since its code or refresh token was misused");
            }
            self.reload().await?;
            // Saving the keys has every other process read the ended sign-ins too.
            edit_keys(&*self.store, |_| Ok(())).await?;
        }
        let why = "it was used before, its verifier or redirect is wrong, or its key is gone; sign in again";
        Ok(Err(denied("invalid_grant", why)))
    }
}
