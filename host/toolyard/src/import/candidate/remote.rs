//! Reading a server that its client reaches at a URL.

use serde_json::json;
use url::Url;

use super::{Candidate, texts_in, unknown};
use crate::config::RuntimeKind;
use crate::import::file::Entry;
use crate::import::variables::Variables;
use crate::servers::Sensitivity;

impl Candidate {
    pub(super) fn read_remote(&mut self, written: &str, entry: &Entry, variables: &Variables) -> Result<(), String> {
        self.runtime = RuntimeKind::Remote;
        let url = Url::parse(&variables.expand(written).map_err(unknown)?).ok();
        let mut url = url
            .filter(|url| url.password().is_none())
            .ok_or("its URL is not valid, or holds a password")?;
        if url
            .path()
            .split('/')
            .any(|segment| Sensitivity::of("", segment) != Sensitivity::Plain)
        {
            return Err("its URL's path seems to hold a token, which cannot be kept as a secret".into());
        }
        self.source = url.origin().ascii_serialization();
        self.propose_host_of(url.as_str());
        let pairs: Vec<(String, String)> = url.query_pairs().into_owned().collect();
        let (plain, secret): (Vec<_>, Vec<_>) = pairs
            .into_iter()
            .partition(|(key, value)| Sensitivity::of(key, value) == Sensitivity::Plain);
        if !secret.is_empty() {
            url.set_query(None);
            if !plain.is_empty() {
                url.query_pairs_mut().extend_pairs(plain);
            }
        }
        for (key, value) in secret {
            self.add_secret(&key, Some(value))
                .binding
                .insert("query".into(), json!(key));
        }
        for (header, written) in [texts_in(entry.get("headers")), texts_in(entry.get("http_headers"))].concat() {
            let bearer = written.strip_prefix("Bearer ");
            let secret = self.add_written_secret(&header, bearer.unwrap_or(&written), variables);
            secret.binding.insert("header".into(), json!(header));
            secret
                .binding
                .extend(bearer.map(|_| ("format".into(), json!("Bearer {}"))));
        }
        let bearer = entry
            .get("bearer_token_env_var")
            .as_str()
            .map(|variable| (None, variable.to_owned()));
        let named = texts_in(entry.get("env_http_headers"))
            .into_iter()
            .map(|(header, variable)| (Some(header), variable));
        for (header, variable) in named.chain(bearer) {
            let secret = self.add_secret(&variable, std::env::var(&variable).ok());
            secret
                .binding
                .extend(header.map(|header| ("header".into(), json!(header))));
            secret.from_client = Some((variable, None));
        }
        if let Some(secret) = self.secrets.iter().find(|secret| secret.value.is_none()) {
            return Err(format!(
                "the value of its {} is not known here, so it cannot be tried",
                secret.origin
            ));
        }
        self.settings.insert("source".into(), json!("builtin:upstream"));
        self.settings.insert("config".into(), json!({ "url": url }));
        Ok(())
    }
}
