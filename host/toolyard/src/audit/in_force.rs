//! The keys, switches, grants and settings that are in force, as the journal shows them.

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use toolyard_protocol::json::write_value;
use toolyard_store::blocking;

use super::{Recorded, Section, Served};
use crate::config::{Config, GRANT_KEYS, hide_password};
use crate::home::Home;
use crate::key_file::{Key, read_keys};
use crate::storage::Storage;
use crate::switches::Switches;

impl Recorded {
    /// What is in force now, with only those sections whose files can be read.
    pub(super) async fn read_afresh(&self, storage: &Storage, served: Option<&Served>, sections: &[&str]) -> Self {
        let mut now = Self {
            version: self.version,
            salt: self.salt.clone(),
            ..Self::default()
        };
        if sections.contains(&"key")
            && let Ok(keys) = read_keys(&*storage.store).await
        {
            let described = keys
                .iter()
                .map(|key| (key.id.clone(), describe_key(key, &self.salt)))
                .collect();
            now.sections.insert("key".into(), described);
        }
        if sections.contains(&"switch")
            && let Ok(switches) = Switches::read(&*storage.store).await
        {
            let described = switches
                .servers
                .into_iter()
                .map(|(name, switch)| (name, json!(switch)))
                .collect();
            now.sections.insert("switch".into(), described);
        }
        if sections.contains(&"config") {
            let home = storage.home.clone();
            let salt = self.salt.clone();
            let keeps_old_settings = served.is_some_and(|served| served.has_settings);
            let described = blocking(move || {
                let config = Config::read(&home)
                    .ok()
                    .filter(|config| !(config.is_blank() && keeps_old_settings))?;
                Some(describe_config(&home, &config, &salt))
            });
            if let Some((grants, settings)) = described.await {
                now.sections.insert("grants".into(), grants);
                now.sections.insert("config".into(), settings);
            }
        }
        if let Some(served) = served {
            let recorded = self.sections.get("plugin").cloned().unwrap_or_default();
            let plugins = now.sections.entry("plugin".into()).or_insert(recorded);
            plugins.retain(|name, _| served.plugins.contains_key(name));
            for (name, digest) in &served.plugins {
                if let Some(digest) = digest {
                    plugins.insert(name.clone(), json!({ "digest": digest }));
                }
            }
        }
        now.sections.retain(|section, _| sections.contains(&&**section));
        now
    }
}

fn describe_key(key: &Key, salt: &str) -> Value {
    let mut described = key.describe();
    if let Some(members) = described.as_object_mut() {
        members.shift_remove("lastUsed");
    }
    described["fingerprint"] = fingerprint(salt, &json!(key.hash));
    described
}

fn fingerprint(salt: &str, value: &Value) -> Value {
    let mut salted = salt.as_bytes().to_vec();
    write_value(&mut salted, value);
    json!(hex::encode(&Sha256::digest(salted)[..8]))
}

/// Each plugin's grants, and the other settings. What may be private is given by fingerprint.
fn describe_config(home: &Home, config: &Config, salt: &str) -> (Section, Section) {
    let hidden = |value: &Value| json!({ "fingerprint": fingerprint(salt, value) });
    let of_the_host = config.written.iter().filter(|(key, _)| *key != "plugins");
    let mut host: Map<_, _> = of_the_host.map(|(key, value)| (key.clone(), value.clone())).collect();
    hide_password(host.get_mut("cluster").and_then(|cluster| cluster.get_mut("database")));
    if let Some(proxy) = host.get_mut("network").and_then(|network| network.get_mut("proxy")) {
        *proxy = hidden(proxy);
    }
    let mut grants = Section::new();
    let mut settings = Section::from([("host".into(), host.into())]);
    for name in config.plugins.keys() {
        let describe = |(key, value): (&String, &Value)| match key.as_str() {
            "config" | "env" | "args" => (key.clone(), hidden(value)),
            _ => (key.clone(), value.clone()),
        };
        let described = config.table_of(name).into_iter().flatten().map(describe);
        let (mut granted, rest): (Map<_, _>, Map<_, _>) =
            described.partition(|(key, _)| GRANT_KEYS.contains(&key.as_str()));
        hide_password(granted.get_mut("sql"));
        for (secret, binding) in granted
            .get_mut("secrets")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten()
        {
            if let Ok(stored) = home
                .secret_file(name, secret)
                .metadata()
                .and_then(|metadata| metadata.modified())
            {
                binding["stored"] = json!(jiff::Timestamp::try_from(stored).ok());
            }
        }
        grants.insert(name.to_string(), granted.into());
        settings.insert(format!("plugins.{name}"), rest.into());
    }
    grants.retain(|_, value| *value != json!({}));
    settings.retain(|_, value| *value != json!({}));
    (grants, settings)
}
