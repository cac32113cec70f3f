//! A plugin's settings other than its grants, as the dashboard edits them.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use toml_edit::{Array, Document, DocumentMut, InlineTable, Item, TableLike};

use super::edit::{Purpose, comments_on, edit_document, plugin_table, set};
use super::{Config, ConfigFile};
use crate::error::Error;
use crate::name::PluginName;
use crate::scope::ToolFilter;
use crate::token::short_digest;

/// Comments hang on the key that follows them, so those that end a `config` are given this one until they are in place.
const END_OF_CONFIG: &str = "\"toolyard end of config\" = 0\n";

/// What is left out stays as it was, and what is empty is removed.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PluginEdit {
    pub source: Option<String>,
    /// The TOML under `[plugins.<name>.config]`.
    pub config: Option<String>,
    pub tools: Option<ToolFilter>,
    pub enabled: Option<bool>,
    /// What the editor was shown. A setting that has changed since is not overwritten.
    pub revisions: Option<Revisions>,
}

/// What can be edited, as it stands in the file.
#[derive(Serialize)]
pub(crate) struct ShownSettings {
    source: Option<String>,
    /// TOML, with its comments.
    pub config: String,
    tools: ToolFilter,
    revisions: Revisions,
}

/// Names each of the settings as it stands in the file.
#[derive(Deserialize, Serialize)]
pub(crate) struct Revisions {
    source: String,
    config: String,
    tools: String,
}

impl Revisions {
    fn of(text: &str, plugin: &PluginName) -> Self {
        let written = Config::parse_shared(text, "").unwrap_or_default().written_for(plugin);
        let of_key = |key| short_digest(serde_json::json!(written.get(key)).to_string(), 16);
        Self {
            source: of_key("source"),
            config: short_digest(config_text(text, plugin), 16),
            tools: of_key("tools"),
        }
    }
}

impl PluginEdit {
    fn check_revisions(&self, now: &Revisions) -> Result<(), Error> {
        let Some(shown) = &self.revisions else { return Ok(()) };
        let settings = [
            ("source", self.source.is_some() && shown.source != now.source),
            ("config", self.config.is_some() && shown.config != now.config),
            ("tool filter", self.tools.is_some() && shown.tools != now.tools),
        ];
        match settings.into_iter().find(|(_, is_stale)| *is_stale) {
            Some((setting, _)) => Err(Error::Unconfirmed(format!(
                "its {setting} has been changed elsewhere since this page was loaded, so nothing was saved"
            ))),
            None => Ok(()),
        }
    }

    /// Applies all but `config`.
    fn apply(&self, table: &mut dyn TableLike) {
        if let Some(source) = self.source.as_deref().map(str::trim) {
            if table.get("source").and_then(Item::as_str) != Some(source) {
                table.remove("digest");
            }
            if source.is_empty() {
                table.remove("source");
            } else {
                set(table, "source", source);
            }
        }
        if let Some(enabled) = self.enabled {
            set(table, "enabled", enabled);
        }
        if let Some(ToolFilter { allow, deny }) = &self.tools {
            let lists = [
                ("allow", allow.as_ref()),
                ("deny", Some(deny).filter(|deny| !deny.is_empty())),
            ];
            let filter: InlineTable = lists
                .into_iter()
                .filter_map(|(key, globs)| Some((key, Array::from_iter(Vec::<String>::from(globs?.clone())))))
                .collect();
            if filter.is_empty() {
                table.remove("tools");
            } else {
                set(table, "tools", filter);
            }
        }
    }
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

/// Where the last key or header of a table, or of any table in it, ends.
fn end_of(item: &Item) -> usize {
    let of_table = |table: &toml_edit::Table| {
        let own = table.span().map_or(0, |span| span.end);
        table.iter().map(|(_, item)| end_of(item)).fold(own, usize::max)
    };
    match item {
        Item::Table(table) => of_table(table),
        Item::ArrayOfTables(tables) => tables.iter().map(of_table).fold(0, usize::max),
        _ => item.span().map_or(0, |span| span.end),
    }
}

/// The comments after a plugin's `config` table. Those that stand directly above the next header belong to that.
fn closing_comments(text: &str, plugin: &PluginName) -> Range<usize> {
    let end_of_config = || {
        let document = Document::parse(text).ok()?;
        let config = document.get("plugins")?.get(&**plugin)?.get("config")?;
        let end = end_of(config);
        config.as_table().filter(|table| !table.is_dotted())?;
        Some(end + text[end..].find('\n')? + 1)
    };
    let Some(start) = end_of_config() else { return 0..0 };
    let (mut read, mut last_comment, mut end) = (start, start, start);
    for line in text[start..].split_inclusive('\n') {
        read += line.len();
        match line.trim().chars().next() {
            Some('#') => last_comment = read,
            None => end = last_comment,
            Some(_) => return start..end,
        }
    }
    start..last_comment
}

/// A plugin's `config` table as TOML, with its comments.
fn config_text(text: &str, plugin: &PluginName) -> String {
    let document: DocumentMut = text.parse().unwrap_or_default();
    let config = document
        .get("plugins")
        .and_then(|plugins| plugins.get(&**plugin)?.get("config")?.clone().into_table().ok());
    let Some(mut table) = config else { return String::new() };
    table.decor_mut().clear();
    table.set_dotted(false);
    let whole = DocumentMut::from(table).to_string() + &text[closing_comments(text, plugin)];
    whole.trim_start().replace("\r\n", "\n")
}

/// Turns `key = { … }` into a table with a header, since only such a one can hold tables with comments.
fn open_up(parent: &mut dyn TableLike, key: &str) {
    if let Some((mut key, item)) = parent.get_key_value_mut(key)
        && let Some(inline) = item.as_inline_table()
    {
        *item = Item::Table(inline.clone().into_table());
        key.leaf_decor_mut().clear();
    }
}

/// The file's `text` with another `config` for the plugin.
fn with_config(text: &str, plugin: &PluginName, config: &str) -> Result<String, Error> {
    super::parse::<serde::de::IgnoredAny>(config, "the config")?;
    let mut text = text.to_owned();
    text.replace_range(closing_comments(&text, plugin), "");
    let edited = edit_document(&text, |document| {
        if config.trim().is_empty() {
            plugin_table(document, plugin).remove("config");
            return Ok(());
        }
        plugin_table(document, plugin);
        open_up(document.as_table_mut(), "plugins");
        open_up(
            document["plugins"].as_table_like_mut().expect("it has just been made"),
            plugin,
        );
        let table = plugin_table(document, plugin);
        let closed = format!("{}\n{END_OF_CONFIG}", config.trim_end());
        let mut config = closed
            .parse::<DocumentMut>()
            .map_err(Error::invalid_value)?
            .into_table();
        config
            .decor_mut()
            .set_prefix(format!("\n{}", comments_on(table, "config")));
        table.remove("config");
        let mut config = Item::Table(config);
        unplace(&mut config);
        table.insert("config", config);
        Ok(())
    })?;
    let Some((start, rest)) = edited.split_once(END_OF_CONFIG) else {
        return Ok(edited);
    };
    let gap = if rest.is_empty() || rest.starts_with(['\r', '\n']) {
        ""
    } else {
        "\n"
    };
    Ok(format!("{start}{gap}{rest}"))
}

impl ConfigFile {
    /// All come from one reading of the file, so that no revision stands for a value that was not shown.
    pub(crate) fn settings_of(&self, plugin: &PluginName) -> Result<ShownSettings, Error> {
        let text = self.text()?;
        let own = Config::parse(&text, "")
            .unwrap_or_default()
            .plugins
            .remove(plugin)
            .unwrap_or_default();
        Ok(ShownSettings {
            source: own.source,
            config: config_text(&text, plugin),
            tools: own.tools,
            revisions: Revisions::of(&text, plugin),
        })
    }

    pub(crate) fn edit_settings(&self, plugin: &PluginName, edit: &PluginEdit) -> Result<(), Error> {
        let change = |before: &str| {
            edit.check_revisions(&Revisions::of(before, plugin))?;
            let old_config = config_text(before, plugin);
            let (text, released) = match edit.config.as_ref().filter(|config| **config != old_config) {
                Some(config) => (with_config(before, plugin, config)?, old_config),
                None => (before.to_owned(), String::new()),
            };
            let after = edit_document(&text, |document| {
                edit.apply(plugin_table(document, plugin));
                Ok(())
            })?;
            Ok((after, released))
        };
        self.edit_text(Purpose::Revoking, change, || Ok(()))
    }
}
