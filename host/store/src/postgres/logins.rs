//! The roles that were made for a cluster.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Default, Deserialize, Serialize)]
pub(super) struct Logins {
    /// The password that the cluster's own role was given at first.
    pub password: String,
    pub plugins_database: String,
    pub plugins: BTreeMap<String, Login>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Login {
    pub role: String,
    pub password: String,
}

impl Logins {
    /// The cluster's name, which is also its own role's.
    pub fn cluster(&self) -> &str {
        self.plugins_database.strip_suffix("_plugins").unwrap_or_default()
    }

    pub fn parse(text: Option<&str>) -> Result<Self, Error> {
        let Some(text) = text else { return Ok(Self::default()) };
        // The parser's own error could quote a password.
        serde_json::from_str(text).map_err(|_| Error::Unavailable("its list of plugins' roles is damaged".into()))
    }
}
