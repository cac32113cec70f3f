//! A plugin's settings other than its grants, as the dashboard edits them.

use serde::Deserialize;
use toml_edit::{Array, DocumentMut, InlineTable, Item, TableLike};

use super::ConfigFile;
use super::edit::{Purpose, comments_on, set};
use crate::error::Error;
use crate::name::PluginName;
use crate::scope::ToolFilter;

/// What is left out stays as it was, and what is empty is removed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PluginEdit {
    source: Option<String>,
    /// The TOML under `[plugins.<name>.config]`.
    config: Option<String>,
    tools: Option<ToolFilter>,
    pub enabled: Option<bool>,
}

/// Drops the places that tables had in another file, so that they follow their new parent.
fn unplace(item: &mut Item) {
    let tables: Vec<_> = match item {
        Item::Table(table) => vec![table],
        Item::ArrayOfTables(tables) => tables.iter_mut().collect(),
        _ => Vec::new(),
    };
    for table in tables {
        table.set_position(None);
        for (_, item) in table.iter_mut() {
            unplace(item);
        }
    }
}

/// Sets a key, or removes it if `new` is empty. A key with comments stays, so that the comments are not lost.
fn set_or_remove(table: &mut dyn TableLike, key: &str, new: InlineTable) {
    if new.is_empty() && comments_on(table, key).is_empty() {
        table.remove(key);
    } else {
        set(table, key, new);
    }
}

impl ConfigFile {
    /// A plugin's `config` table as TOML, with its comments.
    pub(crate) fn config_text(&self, plugin: &PluginName) -> Result<String, Error> {
        let text = self.text()?;
        let document: DocumentMut = text.parse().unwrap_or_default();
        let config = document
            .get("plugins")
            .and_then(|plugins| plugins.get(&**plugin)?.get("config")?.clone().into_table().ok());
        let Some(mut table) = config else {
            return Ok(String::new());
        };
        table.decor_mut().clear();
        table.set_dotted(false);
        Ok(DocumentMut::from(table).to_string().trim_start().to_owned())
    }

    pub(crate) fn edit_settings(&self, plugin: &PluginName, edit: &PluginEdit) -> Result<(), Error> {
        let changed = edit
            .config
            .as_ref()
            .filter(|text| self.config_text(plugin).is_ok_and(|before| before != **text));
        if let Some(text) = changed {
            super::parse::<serde::de::IgnoredAny>(text, "the config")?;
        }
        self.edit_plugin(Purpose::Revoking, plugin, |table| {
            if let Some(source) = &edit.source {
                let source = source.trim();
                if table.get("source").and_then(Item::as_str) != Some(source) {
                    table.remove("digest");
                }
                if source.is_empty() {
                    table.remove("source");
                } else {
                    set(table, "source", source);
                }
            }
            if let Some(enabled) = edit.enabled {
                set(table, "enabled", enabled);
            }
            if let Some(ToolFilter { allow, deny }) = &edit.tools {
                let lists = [
                    ("allow", allow.as_ref()),
                    ("deny", Some(deny).filter(|deny| !deny.is_empty())),
                ];
                let filter: InlineTable = lists
                    .into_iter()
                    .filter_map(|(key, globs)| Some((key, Array::from_iter(Vec::<String>::from(globs?.clone())))))
                    .collect();
                set_or_remove(table, "tools", filter);
            }
            match changed {
                Some(text) if text.trim().is_empty() => set_or_remove(table, "config", InlineTable::new()),
                Some(text) => {
                    let mut config = text.parse::<DocumentMut>().expect("it has just parsed").into_table();
                    config
                        .decor_mut()
                        .set_prefix(format!("\n{}", comments_on(table, "config")));
                    table.remove("config");
                    let mut config = Item::Table(config);
                    unplace(&mut config);
                    table.insert("config", config);
                }
                None => {}
            }
            Ok(())
        })
    }
}
