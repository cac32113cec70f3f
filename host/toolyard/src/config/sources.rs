//! Where installed plugins come from: `[sources]`, and each plugin's `source` and `digest`.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use toml_edit::Item;
use toml_edit::ser::ValueSerializer;
use url::Url;

use super::ConfigFile;
use super::edit::{Purpose, set, subtable};
use crate::error::Error;
use crate::name::PluginName;

/// The bundled plugins that read a document.
const READERS: [&str; 1] = ["openapi"];

/// Splits a source into its reader's name and its document's path or URL.
pub(crate) fn reader_in(source: &str) -> Option<(&'static str, &str)> {
    let (scheme, address) = source.trim().split_once(':')?;
    let reader = READERS.into_iter().find(|reader| reader.eq_ignore_ascii_case(scheme))?;
    Some((reader, address.trim()))
}

pub(crate) fn web_url(address: &str) -> Option<Url> {
    Url::parse(address)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// `[sources."<registry>/<prefix>"]`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SourceConfig {
    pub public_key: Option<PathBuf>,
    pub plain_http: Option<bool>,
}

/// A registry, and perhaps the start of its repositories' names.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct SourcePrefix(pub String);

/// Gives each registry one spelling, so that another spelling cannot avoid its `public_key`.
pub(crate) fn registry_name(name: &str) -> String {
    match name.to_lowercase().trim_end_matches(":443").trim_end_matches('.') {
        "index.docker.io" | "registry-1.docker.io" => "docker.io".into(),
        name => name.into(),
    }
}

impl TryFrom<String> for SourcePrefix {
    type Error = String;

    /// Parsing is strict, since an entry that covers nothing would leave a source unchecked.
    fn try_from(text: String) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        let plain = lower
            .trim_start_matches("oci://")
            .trim_end_matches("/*")
            .trim_end_matches('/');
        let (registry, path) = plain.split_at(plain.find('/').unwrap_or(plain.len()));
        if registry.is_empty() || path.contains(':') || plain.contains(['*', '@', ' ']) || plain.contains("//") {
            return Err(format!(
                "`{text}` is not a registry or a prefix such as registry.example/team, with no tag and no wildcard"
            ));
        }
        Ok(Self(registry_name(registry) + path))
    }
}

pub(super) fn digest<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let text = String::deserialize(deserializer)?.trim().to_lowercase();
    let is_valid = text
        .strip_prefix("sha256:")
        .is_some_and(|hash| hash.len() == 64 && hex::decode(hash).is_ok());
    if !is_valid {
        return Err(serde::de::Error::custom("a digest is `sha256:` and 64 hex digits"));
    }
    Ok(Some(text))
}

impl ConfigFile {
    pub(crate) fn pin(&self, plugin: &PluginName, source: &str, digest: &str) -> Result<(), Error> {
        self.edit_plugin(Purpose::Granting, plugin, |table| {
            set(table, "source", source);
            set(table, "digest", digest);
            for key in ["runtime", "command", "bin", "args", "cwd"] {
                table.remove(key);
            }
            Ok(())
        })
    }

    /// Sets these keys of a plugin, and removes those that are null.
    pub(crate) fn set_keys(&self, plugin: &PluginName, settings: &Map<String, Value>) -> Result<(), Error> {
        self.edit_plugin(Purpose::Granting, plugin, |table| {
            for (key, value) in settings {
                if value.is_null() {
                    table.remove(key);
                } else {
                    set(
                        table,
                        key,
                        value.serialize(ValueSerializer::new()).map_err(Error::invalid_value)?,
                    );
                }
            }
            Ok(())
        })
    }

    /// Pins another version, unless the operator has changed the source or the pin meanwhile.
    pub(crate) fn move_pin(
        &self,
        plugin: &PluginName,
        is_same_source: impl Fn(&str) -> bool,
        from: Option<&str>,
        to: &str,
    ) -> Result<(), Error> {
        self.edit_plugin(Purpose::Granting, plugin, |table| {
            let text = |key| table.get(key).and_then(Item::as_str);
            let pinned = text("digest").map(|digest| digest.trim().to_lowercase());
            if !text("source").is_some_and(is_same_source) || ![from, Some(to)].contains(&pinned.as_deref()) {
                return Err(Error::Conflict(format!(
                    "the `source` or `digest` of {plugin} was changed meanwhile"
                )));
            }
            set(table, "digest", to);
            Ok(())
        })
    }

    /// Sets `record` for the whole host.
    pub(crate) fn record_arguments(&self) -> Result<(), Error> {
        let edit = |document: &mut toml_edit::DocumentMut| {
            document.entry("record").or_insert("arguments".into());
            Ok(())
        };
        self.edit_config(Purpose::Granting, edit, || Ok(()))
    }

    pub(crate) fn set_public_key(&self, repository: &str, file: &str) -> Result<(), Error> {
        let edit = |document: &mut toml_edit::DocumentMut| {
            let sources = subtable(document.as_table_mut(), "sources", false);
            let is_it =
                |key: &&str| SourcePrefix::try_from((*key).to_owned()).is_ok_and(|prefix| prefix.0 == repository);
            let key = sources
                .iter()
                .map(|(key, _)| key)
                .find(is_it)
                .unwrap_or(repository)
                .to_owned();
            set(subtable(sources, &key, false), "public_key", file);
            Ok(())
        };
        self.edit_config(Purpose::Revoking, edit, || Ok(()))
    }

    /// Removes `[plugins.<name>]`.
    pub(crate) fn unconfigure(&self, plugin: &PluginName) -> Result<(), Error> {
        let edit = |document: &mut toml_edit::DocumentMut| {
            subtable(document.as_table_mut(), "plugins", false).remove(plugin);
            Ok(())
        };
        self.edit_config(Purpose::Revoking, edit, || Ok(()))
    }
}
