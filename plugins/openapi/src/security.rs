//! The credentials that an API takes. The plugin never has them: it says where they go, and the host adds them.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use toolyard_sdk::BoundSecret;

use crate::api::{Api, Operation};
use crate::names;

pub struct Credential {
    name: String,
    /// `header`, `query` or `cookie`.
    pub location: String,
    pub parameter: String,
    format: String,
}

fn schemes_of(api: &Api, operation: &Operation) -> Vec<String> {
    let stated = if operation.own.0.contains_key("security") {
        &operation.own
    } else {
        &api.document.root
    };
    let alternatives = stated.get("security");
    let alternatives = alternatives
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_object);
    alternatives.flat_map(|schemes| schemes.keys().cloned()).collect()
}

fn credential(api: &Api, name: &str) -> Option<Credential> {
    let key = name.replace('~', "~0").replace('/', "~1");
    let scheme = api
        .document
        .follow(json!({ "$ref": format!("#/components/securitySchemes/{key}") }))
        .ok()?;
    let text = |key: &str| scheme[key].as_str().unwrap_or_default();
    let (location, parameter, format) = match (text("type"), &*text("scheme").to_lowercase()) {
        ("apiKey", _) => (text("in"), text("name"), "{}".into()),
        ("oauth2" | "openIdConnect", _) | ("http", "bearer") => ("header", "Authorization", "Bearer {}".into()),
        ("http", "basic") => ("header", "Authorization", "Basic {}".into()),
        ("http", _) => ("header", "Authorization", format!("{} {{}}", text("scheme"))),
        _ => return None,
    };
    Some(Credential {
        name: names::of_argument(name).replace('.', "_"),
        location: location.into(),
        parameter: parameter.into(),
        format,
    })
}

pub fn of_operation(api: &Api, operation: &Operation) -> Vec<Credential> {
    schemes_of(api, operation)
        .iter()
        .filter_map(|name| credential(api, name))
        .collect()
}

/// Those of every operation. Of several that go in one place, a bearer token is preferred.
pub fn in_use(api: &Api) -> Vec<Credential> {
    let names: BTreeSet<String> = api
        .operations
        .values()
        .flat_map(|operation| schemes_of(api, operation))
        .collect();
    let mut credentials: Vec<_> = names.iter().filter_map(|name| credential(api, name)).collect();
    let place = |credential: &Credential| (credential.location.clone(), credential.parameter.to_lowercase());
    credentials.sort_by_key(|credential| (place(credential), !credential.format.starts_with("Bearer")));
    credentials.dedup_by_key(|credential| place(credential));
    credentials
}

impl Credential {
    pub fn wanted(self, origins: &[String]) -> BoundSecret {
        let (header, query, format) = match &*self.location {
            "query" => (None, Some(self.parameter), None),
            "cookie" => (Some("Cookie".into()), None, Some(format!("{}={{}}", self.parameter))),
            _ if self.format == "Bearer {}" => (None, None, None),
            _ => (
                Some(self.parameter),
                None,
                Some(self.format).filter(|format| format != "{}"),
            ),
        };
        BoundSecret {
            name: self.name,
            to: origins.into(),
            header,
            query,
            format,
        }
    }
}
