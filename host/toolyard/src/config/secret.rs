//! Storing secrets, and binding them in `toolyard.toml`.

use toml_edit::{Array, InlineTable, Item, TableLike, value};
use toolyard_disk as disk;
use toolyard_disk::AtPath;
use toolyard_net::NetGrant;

use super::ConfigFile;
use super::edit::{Purpose, plugin_table, set, subtable};
use crate::error::Error;
use crate::name::PluginName;

/// Where and how the host sends a secret. What is left out stays as it was, and an empty text clears its setting.
#[derive(Clone, Debug, Default)]
pub struct SecretBinding {
    /// The header, `Authorization` by default.
    pub header: Option<String>,
    /// The query parameter, in place of a header.
    pub query: Option<String>,
    /// Whether the program gets the value itself, where its arguments or variables name the secret.
    pub hand_over: bool,
    /// The header's value, with `{}` for the secret.
    pub format: Option<String>,
    /// The origins that get it.
    pub to: Vec<NetGrant>,
    /// Globs of the paths that do not.
    pub except: Vec<String>,
}

impl ConfigFile {
    /// Stores a secret's value, and binds it in the config.
    pub fn set_secret(
        &self,
        plugin: &PluginName,
        name: &str,
        secret: &str,
        binding: &SecretBinding,
    ) -> Result<(), Error> {
        if secret.is_empty() || http::HeaderValue::try_from(secret).is_err() {
            return Err(Error::invalid_value(
                "a secret is one line of text, and this is empty or has several",
            ));
        }
        let bind = |table: &mut dyn TableLike| {
            let entry = subtable(table, "secrets", true)
                .entry(name)
                .or_insert(value(InlineTable::new()));
            let entry = entry.as_table_like_mut().expect("the config was checked");
            for source in ["env", "file", "forward"] {
                entry.remove(source);
            }
            let texts = [
                ("header", &binding.header, Some("query")),
                ("query", &binding.query, Some("header")),
                ("format", &binding.format, None),
            ];
            for (key, text, rival) in texts {
                match text.as_deref() {
                    None => {}
                    Some("") => _ = entry.remove(key),
                    Some(text) => {
                        set(entry, key, text);
                        if let Some(rival) = rival {
                            entry.remove(rival);
                        }
                    }
                }
            }
            if binding.hand_over {
                set(entry, "hand_over", true);
            } else if !binding.to.is_empty() {
                entry.remove("hand_over");
            }
            if !binding.to.is_empty() {
                set(
                    entry,
                    "to",
                    Array::from_iter(binding.to.iter().map(ToString::to_string)),
                );
            }
            if !binding.except.is_empty() {
                set(entry, "except", Array::from_iter(binding.except.clone()));
            }
            if !entry.contains_key("to") && !entry.contains_key("hand_over") {
                return Err(Error::SecretWithoutOrigins);
            }
            Ok(())
        };
        let path = self.home.secret_file(plugin, name);
        self.edit_config(
            Purpose::Granting,
            |document| bind(plugin_table(document, plugin)),
            || Ok(disk::replace(&path, secret.as_bytes()).at(&path)?),
        )
    }

    /// Deletes a secret's binding and its stored value.
    pub fn remove_secret(&self, plugin: &PluginName, name: &str) -> Result<(), Error> {
        self.edit_plugin(Purpose::Revoking, plugin, |table| {
            let removed = table
                .get_mut("secrets")
                .and_then(Item::as_table_like_mut)
                .and_then(|secrets| secrets.remove(name));
            if removed.is_none() {
                return Err(Error::NotFound(format!("{plugin} has no secret `{name}`")));
            }
            Ok(())
        })?;
        let path = self.home.secret_file(plugin, name);
        disk::unless_missing(std::fs::remove_file(&path)).at(&path)?;
        Ok(())
    }
}
