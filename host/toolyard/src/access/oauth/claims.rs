//! What an outside issuer's token says, and which rows of the operator's tables that comes to.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::config::OAuthConfig;
use crate::scope::Scope;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Claims {
    pub sub: String,
    pub exp: f64,
    pub email: Option<String>,
    pub client_id: Value,
    pub iss: Value,
    pub aud: Value,
    scope: Value,
    scp: Value,
    roles: Value,
}

fn words(claim: &Value) -> Vec<&str> {
    match claim {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().unwrap_or_default().split_whitespace().collect(),
    }
}

/// Microsoft Entra is asked for `api://app/tools`, and writes only `tools` in the token.
fn short_name(scope: &str) -> &str {
    let path = scope.split_once("://").and_then(|(_, rest)| rest.rsplit_once('/'));
    path.map_or(scope, |(_, last)| last)
}

impl Claims {
    /// A token that an application got for itself has no scopes, and its roles stand in for them. A user's roles never
    /// do, since the user may have allowed the client less.
    pub fn scopes(&self) -> Vec<&str> {
        if self.scope.is_null() && self.scp.is_null() {
            return self.roles();
        }
        [words(&self.scope), words(&self.scp)].concat()
    }

    pub fn roles(&self) -> Vec<&str> {
        words(&self.roles)
    }

    /// What the token may call, by the name of each row that it matches.
    pub fn rights(&self, config: &OAuthConfig) -> BTreeMap<String, Scope> {
        let (scopes, roles) = (self.scopes(), self.roles());
        let is_held = |name: &str| {
            let short = short_name(name);
            let is_unambiguous = || config.scopes.keys().filter(|other| short_name(other) == short).count() == 1;
            scopes.contains(&name) || scopes.contains(&short) && is_unambiguous()
        };
        let mut rights = BTreeMap::new();
        for (name, scope) in config.scopes.iter().filter(|(name, _)| is_held(name)) {
            rights.insert(name.clone(), scope.clone());
        }
        for (name, scope) in config.roles.iter().filter(|(name, _)| roles.contains(&name.as_str())) {
            // No scope's name has a space.
            rights.insert(format!("role {name}"), scope.clone());
        }
        rights
    }
}
