//! Changes to `toolyard.toml`. Every one goes through [`ConfigFile::edit_text`], which keeps the comments.

use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};
use toolyard_disk as disk;
use toolyard_disk::AtPath;
use toolyard_store::FolderStore;

use super::Config;
use super::comments::keep_comments;
use crate::error::Error;
use crate::home::Home;
use crate::name::PluginName;
use crate::presence::Presence;

/// An edit that may take rights away is saved even on a full disk. One that only gives them can wait.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Granting,
    Revoking,
}

/// A home's `toolyard.toml`. All of its methods block, and none tells the journal.
pub(crate) struct ConfigFile {
    pub home: Home,
}

impl ConfigFile {
    pub fn of(home: &Home) -> Self {
        Self { home: home.clone() }
    }

    /// A file that is missing is empty.
    pub fn text(&self) -> Result<String, Error> {
        let path = self.home.config_file();
        let bytes = disk::unless_missing(disk::read(&path)).at(&path)?.unwrap_or_default();
        String::from_utf8(bytes).map_err(|error| Error::Config {
            file: path.display().to_string(),
            line: 1 + memchr::memchr_iter(b'\n', &error.as_bytes()[..error.utf8_error().valid_up_to()]).count(),
            problem: "this is in another encoding, such as UTF-16 or Windows-1252; save it as UTF-8".into(),
        })
    }

    pub(crate) fn edit_plugin(
        &self,
        purpose: Purpose,
        plugin: &PluginName,
        edit: impl FnOnce(&mut dyn TableLike) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.edit_config(purpose, |document| edit(plugin_table(document, plugin)), || Ok(()))
    }

    /// Applies `edit`, and if the config is still valid, runs `before_saving` and saves it.
    pub(super) fn edit_config(
        &self,
        purpose: Purpose,
        edit: impl FnOnce(&mut DocumentMut) -> Result<(), Error>,
        before_saving: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.edit_text(
            purpose,
            |before| Ok((edit_document(before, edit)?, String::new())),
            before_saving,
        )
    }

    /// Like [`Self::edit_config`]. `edit` gives the new text, and the part of the old one whose comments may go.
    pub(super) fn edit_text(
        &self,
        purpose: Purpose,
        edit: impl FnOnce(&str) -> Result<(String, String), Error>,
        before_saving: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let path = self.home.config_file();
        let folder = FolderStore::new(self.home.path());
        let _lock = folder.lock_blocking("config")?;
        let before = self.text()?;
        let file = path.display().to_string();
        let was_blank = Config::parse_shared(&before, &file)?.is_blank();
        // A running host still uses the settings that the file had. Saving this one edit would replace them all.
        if was_blank && Presence(&self.home).has_host_with_settings() {
            return Err(Error::BlankConfig(path));
        }
        let (after, released) = edit(&before)?;
        let mut after = keep_comments(&before, after, &released);
        // A running host takes a blank file for one that is still being written.
        if !was_blank && Config::parse_shared(&after, &file).is_ok_and(|config| config.is_blank()) {
            after += if after.is_empty() || after.ends_with('\n') {
                "[plugins]\n"
            } else {
                "\n[plugins]\n"
            };
        }
        if before.contains("\r\n") {
            after = after.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        Config::parse_shared(&after, &file).map_err(|error| match error {
            Error::Config { problem, .. } => Error::invalid_value(problem),
            other => other,
        })?;
        before_saving()?;
        match purpose {
            Purpose::Granting => disk::replace(&path, after.as_bytes()).at(&path)?,
            Purpose::Revoking => folder.reserve().save(&path, &after)?,
        }
        Ok(())
    }
}

pub(super) fn edit_document(
    text: &str,
    edit: impl FnOnce(&mut DocumentMut) -> Result<(), Error>,
) -> Result<String, Error> {
    let mut document: DocumentMut = text.parse().map_err(Error::invalid_value)?;
    // In a file of nothing but comments, they would otherwise move below the new table.
    let mut header = String::new();
    if document.is_empty() {
        header = document.to_string();
        document.set_trailing("");
    }
    if !header.is_empty() && !header.ends_with('\n') {
        header.push('\n');
    }
    edit(&mut document)?;
    Ok(format!("{header}{document}"))
}

pub(super) fn plugin_table<'a>(document: &'a mut DocumentMut, plugin: &str) -> &'a mut dyn TableLike {
    subtable(subtable(document.as_table_mut(), "plugins", false), plugin, false)
}

pub(super) fn subtable<'a>(parent: &'a mut dyn TableLike, key: &str, dotted: bool) -> &'a mut dyn TableLike {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        table.set_dotted(dotted);
        parent.insert(key, Item::Table(table));
    }
    parent
        .get_mut(key)
        .and_then(Item::as_table_like_mut)
        .expect("the config was checked")
}

/// Sets a key, keeping the comments around its old value.
pub(super) fn set(table: &mut dyn TableLike, key: &str, new: impl Into<Value>) {
    let mut new = new.into();
    match table.get_mut(key) {
        Some(Item::Value(old)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        _ => {
            // A table's key is spelled for its header, and that spelling would stay.
            table.remove(key);
            table.insert(key, Item::Value(new));
        }
    }
}

/// The comments above and beside a key, one a line.
pub(super) fn comments_on(table: &dyn TableLike, key: &str) -> String {
    let above = table.key(key).and_then(|key| key.leaf_decor().prefix());
    let own = table
        .get(key)
        .and_then(|item| item.as_value().map(Value::decor).or(item.as_table().map(Table::decor)));
    let places = [
        above,
        own.and_then(|decor| decor.prefix()),
        own.and_then(|decor| decor.suffix()),
    ];
    places
        .into_iter()
        .flat_map(|text| raw(text).lines())
        .filter(|line| line.contains('#'))
        .flat_map(|line| [line.trim(), "\n"])
        .collect()
}

fn raw(text: Option<&toml_edit::RawString>) -> &str {
    text.and_then(toml_edit::RawString::as_str).unwrap_or_default()
}

/// Appends to an array, below the comment on its last line if it has one.
pub(super) fn push(array: &mut Array, new: impl Into<Value>) {
    let trailing = raw(Some(array.trailing())).to_owned();
    if trailing.contains('\n') {
        array.push_formatted(new.into().decorated(format!("{trailing}  "), ""));
        array.set_trailing("\n");
    } else {
        array.push(new);
    }
}

/// Removes from an array. A comment after one item is stored before the next, so it is handed on.
pub(super) fn remove(array: &mut Array, mut is_it: impl FnMut(&Value) -> bool) -> bool {
    let found: Vec<usize> = (0..array.len())
        .filter(|index| array.get(*index).is_some_and(&mut is_it))
        .collect();
    for index in found.iter().rev().copied() {
        let removed = array.remove(index);
        let comments = format!("{}{}", raw(removed.decor().prefix()), raw(removed.decor().suffix()));
        let comments = if comments.contains('#') {
            format!("{}\n", comments.trim_end())
        } else {
            String::new()
        };
        let join = |next: &str| {
            if comments.is_empty() {
                next.to_owned()
            } else {
                format!("{comments}{}", next.trim_start_matches('\n'))
            }
        };
        match array.get_mut(index) {
            Some(next) => {
                let prefix = join(raw(next.decor().prefix()));
                next.decor_mut().set_prefix(if index == 0 && prefix == " " {
                    String::new()
                } else {
                    prefix
                });
            }
            None => array.set_trailing(join(raw(Some(array.trailing())))),
        }
    }
    !found.is_empty()
}

#[cfg(test)]
mod tests;
