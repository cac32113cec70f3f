//! Taking a server's credentials out of its client's config.

use serde_json::{Map, Value, json};

use super::Candidate;
use crate::import::variables::Variables;
use crate::servers::{Sensitivity, secret_name};

#[derive(Clone)]
pub(in crate::import) struct MovedSecret {
    /// The variable, flag or header that held it.
    pub origin: String,
    pub name: String,
    pub is_a_password: bool,
    /// Its value, if that is known here.
    pub value: Option<String>,
    /// The variable in which the client goes on giving it, and what the client's file says for that.
    pub from_client: Option<(String, Option<String>)>,
    /// For a remote server, where it goes.
    pub binding: Map<String, Value>,
}

impl Candidate {
    pub(super) fn add_secret(&mut self, origin: &str, value: Option<String>) -> &mut MovedSecret {
        let mut name = secret_name(origin);
        if self.secrets.iter().any(|other| other.name == name) {
            name = format!("{name}_{}", self.secrets.len() + 1);
        }
        self.secrets.push_mut(MovedSecret {
            origin: origin.into(),
            name,
            is_a_password: false,
            value,
            from_client: None,
            binding: Map::new(),
        })
    }

    /// Adds a secret for what is written. The client goes on filling in a variable, so that it follows a new token.
    pub(super) fn add_written_secret(
        &mut self,
        origin: &str,
        written: &str,
        variables: &Variables,
    ) -> &mut MovedSecret {
        let secret = self.add_secret(origin, variables.expand(written).ok());
        // A default may be the token itself, which must not stay in the client's file.
        if variables.are_in(written) && !variables.have_a_default_in(written) {
            let is_a_variable = origin
                .chars()
                .all(|character| character.is_ascii_uppercase() || character.is_ascii_digit() || character == '_');
            let variable = if is_a_variable {
                origin.into()
            } else {
                format!("TOOLYARD_SECRET_{}", secret.name.to_uppercase())
            };
            secret.from_client = Some((variable, Some(written.into())));
        }
        secret
    }

    /// If a value is a credential, makes it a secret and gives what takes its place.
    pub(super) fn take_secret(
        &mut self,
        origin: &str,
        written: &str,
        variables: &Variables,
    ) -> Result<Option<Value>, String> {
        let value = variables.expand(written).ok();
        let sensitivity = match (
            Sensitivity::of(origin, value.as_deref().unwrap_or(written)),
            variables.are_in(written),
        ) {
            // The variable's own name may tell, as in `--login ${API_TOKEN}`.
            (Sensitivity::Plain, true) if !written.contains('/') => {
                Sensitivity::of(written, value.as_deref().unwrap_or("unknown"))
            }
            (sensitivity, _) => sensitivity,
        };
        if sensitivity == Sensitivity::Plain {
            return Ok(None);
        }
        if let Some(value) = &value {
            self.propose_host_of(value);
        }
        let secret = self.add_written_secret(origin, written, variables);
        secret.is_a_password = sensitivity == Sensitivity::Password;
        if secret.from_client.is_none() && secret.value.as_ref().is_none_or(|value| value.contains('\n')) {
            return Err(format!(
                "its {origin} is not one known line of text, as a secret must be"
            ));
        }
        Ok(Some(json!({ "secret": secret.name })))
    }
}
