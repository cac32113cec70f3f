//! Changes to `toolyard.toml` that keep its comments.

use std::path::{Path, PathBuf};

use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, Value, value};
use toolyard_sandbox::NetGrant;

use super::Config;
use crate::catalog::grants::{check_database, check_folder};
use crate::error::AtPath;
use crate::home::{expand_tilde, real_path};
use crate::{Error, Home, PluginName, disk};

/// Something that the operator lets a plugin reach.
#[derive(Clone, Debug)]
pub enum Grant {
    /// A folder.
    Dir {
        /// Where it is.
        host: PathBuf,
        /// Where the plugin sees it, if not at the same path.
        guest: Option<String>,
        /// Whether the plugin may change it.
        write: bool,
    },
    /// A host, a wildcard or an origin.
    Net(NetGrant),
    /// A database of its own, or this SQLite file.
    Sql(Option<PathBuf>),
    /// The PostgreSQL database at this URL.
    Postgres(String),
    /// The database of another plugin.
    SharedSql(PluginName),
    /// Asking the client's model.
    Sampling,
}

impl Grant {
    /// The database that an operator names: a URL, or else a SQLite file, at the place that `locate` gives.
    pub fn database(name: &str, locate: impl FnOnce(&Path) -> PathBuf) -> Self {
        if name.contains("://") { Self::Postgres(name.into()) } else { Self::Sql(Some(locate(Path::new(name)))) }
    }

    /// Adds this to a plugin's settings, in their JSON form.
    pub(crate) fn add_to(&self, settings: &mut serde_json::Map<String, serde_json::Value>) {
        use serde_json::json;
        let path = |path: &Path| absolute(path).unwrap_or_else(|_| path.into()).to_string_lossy().into_owned();
        let (key, value) = match self {
            Self::Dir { host, guest, write } => {
                ("dirs", json!([{ "host": path(host), "guest": guest, "write": write }]))
            }
            Self::Net(origin) => ("net", json!([origin])),
            Self::Sql(file) => ("sql", file.as_deref().map_or(json!(true), |file| json!(path(file)))),
            Self::Postgres(url) => ("sql", json!(url)),
            Self::SharedSql(owner) => ("sql", json!({ "share": owner })),
            Self::Sampling => ("sampling", json!(true)),
        };
        match (settings.get_mut(key), value) {
            (Some(serde_json::Value::Array(items)), serde_json::Value::Array(more)) => items.extend(more),
            (_, value) => _ = settings.insert(key.into(), value),
        }
    }
}

/// Where and how the host sends a secret. What is left out stays as it was.
#[derive(Clone, Debug, Default)]
pub struct SecretBinding {
    /// The header, `Authorization` by default.
    pub header: Option<String>,
    /// The header's value, with `{}` for the secret.
    pub format: Option<String>,
    /// The origins that get it.
    pub to: Vec<NetGrant>,
    /// Globs of the paths that do not.
    pub except: Vec<String>,
}

impl Home {
    /// Adds a grant.
    pub fn grant(&self, plugin: &PluginName, grant: &Grant) -> Result<(), Error> {
        let config = Config::read(self)?;
        let guarded = |from_writing| config.guarded_paths(Some(self), from_writing);
        self.edit_plugin(plugin, |table| {
            match grant {
                Grant::Dir { host, guest, write } => {
                    let host = absolute(host)?;
                    check_folder(&host, &guarded(*write)).map_err(Error::Invalid)?;
                    let mut dir = InlineTable::from_iter([("host", host.to_string_lossy().as_ref())]);
                    dir.extend(
                        guest
                            .iter()
                            .map(|guest| ("guest", guest.as_str()))
                            .map(|(key, guest)| (key, Value::from(guest))),
                    );
                    dir.extend(write.then_some(("write", true)));
                    let place = |entry: &dyn TableLike| {
                        text(entry, "guest").or(text(entry, "host")).map(|path| self.resolve(Path::new(path)))
                    };
                    remove_dirs(table, |entry| place(entry) == place(&dir));
                    match table.entry("dirs").or_insert(value(Array::new())) {
                        Item::ArrayOfTables(dirs) => dirs.push(dir.into_table()),
                        dirs => dirs.as_array_mut().into_iter().for_each(|dirs| push(dirs, dir.clone())),
                    }
                }
                Grant::Net(origin) => {
                    let net = table.entry("net").or_insert(value(Array::new())).as_array_mut();
                    if let Some(net) = net.filter(|net| !net.iter().any(|entry| names(entry, origin))) {
                        push(net, origin.to_string());
                    }
                }
                Grant::Sql(None) => set(table, "sql", true),
                Grant::Sql(Some(path)) => {
                    let path = absolute(path)?;
                    check_database(&path, &guarded(true)).map_err(Error::Invalid)?;
                    set(table, "sql", path.to_string_lossy().as_ref());
                }
                Grant::Postgres(url) => set(table, "sql", url),
                Grant::SharedSql(owner) => set(table, "sql", InlineTable::from_iter([("share", &**owner)])),
                Grant::Sampling => set(table, "sampling", true),
            }
            Ok(())
        })
    }

    /// Takes a grant away.
    pub fn revoke(&self, plugin: &PluginName, grant: &Grant) -> Result<(), Error> {
        self.edit_plugin(plugin, |table| {
            let was_granted = match grant {
                Grant::Dir { host, .. } => {
                    let real = real_path(&absolute(host)?);
                    let is_it = |entry: &dyn TableLike| {
                        text(entry, "host").is_some_and(|path| real_path(&self.resolve(Path::new(path))) == real)
                    };
                    remove_dirs(table, |entry| {
                        is_it(entry) || text(entry, "guest").is_some_and(|guest| Path::new(guest) == host)
                    })
                }
                Grant::Net(origin) => table
                    .get_mut("net")
                    .and_then(Item::as_array_mut)
                    .is_some_and(|net| remove(net, |entry| names(entry, origin))),
                // Set, not removed, since a bundled plugin has these by default.
                Grant::Sql(_) | Grant::Postgres(_) | Grant::SharedSql(_) | Grant::Sampling => {
                    set(table, if matches!(grant, Grant::Sampling) { "sampling" } else { "sql" }, false);
                    true
                }
            };
            was_granted.then_some(()).ok_or_else(|| {
                Error::Invalid(format!("{plugin} has no such grant; `toolyard inspect {plugin}` shows what it has"))
            })
        })
    }

    /// Stores a secret's value, and binds it in the config.
    pub fn set_secret(
        &self,
        plugin: &PluginName,
        name: &str,
        secret: &str,
        binding: &SecretBinding,
    ) -> Result<(), Error> {
        if secret.is_empty() || http::HeaderValue::try_from(secret).is_err() {
            return Err(Error::Invalid("a secret is one line of text, and this is empty or has several".into()));
        }
        let bind = |table: &mut dyn TableLike| {
            let entry = subtable(table, "secrets", true).entry(name).or_insert(value(InlineTable::new()));
            let entry = entry.as_table_like_mut().expect("the config was checked");
            ["env", "file", "forward"].iter().for_each(|source| remove_key(entry, source, "to"));
            binding.header.iter().for_each(|header| set(entry, "header", header));
            binding.format.iter().for_each(|format| set(entry, "format", format));
            for (key, items) in
                [("to", binding.to.iter().map(ToString::to_string).collect()), ("except", binding.except.clone())]
            {
                if !items.is_empty() {
                    set(entry, key, Array::from_iter(items));
                }
            }
            entry
                .contains_key("to")
                .then_some(())
                .ok_or_else(|| Error::Invalid("say which origins get this secret, with --to".into()))
        };
        let path = self.secret_file(plugin, name);
        self.edit_config(
            |document| bind(plugin_table(document, plugin)),
            || disk::replace(&path, secret.as_bytes()).at(&path),
        )
    }

    /// Deletes a secret's binding and its stored value.
    pub fn remove_secret(&self, plugin: &PluginName, name: &str) -> Result<(), Error> {
        self.edit_plugin(plugin, |table| {
            let removed =
                table.get_mut("secrets").and_then(Item::as_table_like_mut).and_then(|secrets| secrets.remove(name));
            removed.map(drop).ok_or_else(|| Error::Invalid(format!("{plugin} has no secret `{name}`")))
        })?;
        let path = self.secret_file(plugin, name);
        if path.exists() { std::fs::remove_file(&path).at(&path) } else { Ok(()) }
    }

    pub(crate) fn edit_plugin(
        &self,
        plugin: &PluginName,
        edit: impl FnOnce(&mut dyn TableLike) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.edit_config(|document| edit(plugin_table(document, plugin)), || Ok(()))
    }

    /// Applies `edit`, and if the config is still valid, runs `before_saving` and saves it.
    pub(super) fn edit_config(
        &self,
        edit: impl FnOnce(&mut DocumentMut) -> Result<(), Error>,
        before_saving: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let path = self.config_file();
        let _lock = self.lock("config")?;
        let (before, file) = (self.config_file_text()?, path.display().to_string());
        Config::parse(&before, &file)?;
        let mut document: DocumentMut = before.parse().expect("it has just parsed");
        // In a file of nothing but comments, they would otherwise move below the new table.
        let header = if document.is_empty() { document.to_string() } else { String::new() };
        if !header.is_empty() {
            document.set_trailing("");
        }
        edit(&mut document)?;
        let mut after =
            format!("{header}{}{document}", if header.is_empty() || header.ends_with('\n') { "" } else { "\n" });
        if before.contains("\r\n") {
            after = after.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        Config::parse(&after, &file).map_err(|error| match error {
            Error::Config { problem, .. } => Error::Invalid(problem),
            other => other,
        })?;
        before_saving()?;
        disk::replace(&path, after.as_bytes()).at(&path)?;
        self.record_changes()
    }
}

fn absolute(path: &Path) -> Result<PathBuf, Error> {
    std::path::absolute(expand_tilde(path)).at(path)
}

fn plugin_table<'a>(document: &'a mut DocumentMut, plugin: &str) -> &'a mut dyn TableLike {
    subtable(subtable(document.as_table_mut(), "plugins", false), plugin, false)
}

pub(super) fn subtable<'a>(parent: &'a mut dyn TableLike, key: &str, dotted: bool) -> &'a mut dyn TableLike {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        table.set_dotted(dotted);
        parent.insert(key, Item::Table(table));
    }
    parent.get_mut(key).and_then(Item::as_table_like_mut).expect("the config was checked")
}

/// Sets a key, keeping the comments around its old value.
pub(crate) fn set(table: &mut dyn TableLike, key: &str, new: impl Into<Value>) {
    let mut new = new.into();
    match table.get_mut(key) {
        Some(Item::Value(old)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        _ => _ = table.insert(key, Item::Value(new)),
    }
}

/// The comments above and beside a key, one a line.
pub(super) fn comments_on(table: &dyn TableLike, key: &str) -> String {
    let above = table.key(key).and_then(|key| key.leaf_decor().prefix());
    let own = table.get(key).and_then(|item| item.as_value().map(Value::decor).or(item.as_table().map(Table::decor)));
    let places = [above, own.and_then(|decor| decor.prefix()), own.and_then(|decor| decor.suffix())];
    places
        .into_iter()
        .flat_map(|text| raw(text).lines())
        .filter(|line| line.contains('#'))
        .flat_map(|line| [line.trim(), "\n"])
        .collect()
}

/// Removes a key, and moves its comments to above `heir`.
fn remove_key(table: &mut dyn TableLike, key: &str, heir: &str) {
    let comments = comments_on(table, key);
    table.remove(key);
    if let Some(mut heir) = table.key_mut(heir).filter(|_| !comments.is_empty()) {
        let prefix = comments + raw(heir.leaf_decor().prefix());
        heir.leaf_decor_mut().set_prefix(prefix);
    }
}

fn text<'a>(table: &'a dyn TableLike, key: &str) -> Option<&'a str> {
    table.get(key)?.as_str()
}

fn names(entry: &Value, origin: &NetGrant) -> bool {
    entry.as_str().is_some_and(|text| text.parse().as_ref() == Ok(origin))
}

fn raw(text: Option<&toml_edit::RawString>) -> &str {
    text.and_then(toml_edit::RawString::as_str).unwrap_or_default()
}

/// Appends to an array, below the comment on its last line if it has one.
fn push(array: &mut Array, new: impl Into<Value>) {
    let trailing = raw(Some(array.trailing())).to_owned();
    match trailing.contains('\n') {
        true => {
            array.push_formatted(new.into().decorated(format!("{trailing}  "), ""));
            array.set_trailing("\n");
        }
        false => array.push(new),
    }
}

/// Removes from an array. A comment after one item is stored before the next, so it is handed on.
fn remove(array: &mut Array, is_it: impl Fn(&Value) -> bool) -> bool {
    let found: Vec<usize> = (0..array.len()).filter(|index| array.get(*index).is_some_and(&is_it)).collect();
    for index in found.iter().rev().copied() {
        let removed = array.remove(index);
        let comments = format!("{}{}", raw(removed.decor().prefix()), raw(removed.decor().suffix()));
        let comments = if comments.contains('#') { format!("{}\n", comments.trim_end()) } else { String::new() };
        let join = |next: &str| {
            if comments.is_empty() { next.to_owned() } else { format!("{comments}{}", next.trim_start_matches('\n')) }
        };
        match array.get_mut(index) {
            Some(next) => {
                let prefix = join(raw(next.decor().prefix()));
                next.decor_mut().set_prefix(if index == 0 && prefix == " " { String::new() } else { prefix });
            }
            None => array.set_trailing(join(raw(Some(array.trailing())))),
        }
    }
    !found.is_empty()
}

fn remove_dirs(table: &mut dyn TableLike, is_it: impl Fn(&dyn TableLike) -> bool) -> bool {
    match table.get_mut("dirs") {
        Some(Item::ArrayOfTables(dirs)) => {
            let before = dirs.len();
            dirs.retain(|dir| !is_it(dir));
            dirs.len() < before
        }
        dirs => dirs
            .and_then(Item::as_array_mut)
            .is_some_and(|dirs| remove(dirs, |dir| dir.as_inline_table().is_some_and(|dir| is_it(dir)))),
    }
}
