//! `oauth` under `[plugins.<name>]`: how the host signs in to a remote server.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = r#"a table such as {} or { client_id = "…" }"#
)]
pub(crate) struct SignInConfig {
    /// A client that the issuer knows, or the URL of a document that describes one.
    pub client_id: Option<String>,
    pub client_secret: Option<SecretSource>,
    /// The host signs in as the client itself, with no person.
    pub client_credentials: bool,
    /// The scopes to ask for, in place of those that the server suggests.
    pub scopes: Option<Vec<String>>,
    /// The port that the browser comes back to in `toolyard login`.
    pub port: u16,
    /// Every caller who is not anonymous uses the operator's sign-in.
    pub shared: bool,
}

impl SignInConfig {
    /// Whether each user has a sign-in of their own.
    pub fn is_for_each_user(&self) -> bool {
        !self.shared && !self.client_credentials
    }

    pub fn secret_file(&self) -> Option<&PathBuf> {
        match self.client_secret.as_ref()? {
            SecretSource::File(file) => Some(file),
            SecretSource::Env(_) => None,
        }
    }
}

/// Where a secret's value is.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum SecretSource {
    Env(String),
    File(PathBuf),
}

/// serde's own message would quote the value, which may be the secret.
impl TryFrom<Value> for SecretSource {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let has_one_key = value.as_object().is_some_and(|table| table.len() == 1);
        match (value["env"].as_str(), value["file"].as_str()) {
            (Some(variable), _) if has_one_key => Ok(Self::Env(variable.into())),
            (_, Some(file)) if has_one_key => Ok(Self::File(file.into())),
            _ => Err(r#"a secret's value does not go in this file; write { env = "NAME" } or { file = "PATH" }"#),
        }
    }
}

pub(super) fn checked<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<SignInConfig>, D::Error> {
    let config = SignInConfig::deserialize(deserializer)?;
    if config.client_secret.is_some() && config.client_id.is_none() {
        return Err(de::Error::custom("`client_secret` needs a `client_id`"));
    }
    if config.client_credentials && config.client_secret.is_none() {
        return Err(de::Error::custom(
            "`client_credentials` needs a `client_id` and a `client_secret`",
        ));
    }
    Ok(Some(config))
}
