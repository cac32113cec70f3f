//! Giving and taking away grants in `toolyard.toml`.

use std::path::{Path, PathBuf};

use toml_edit::{Array, InlineTable, Item, TableLike, Value, value};
use toolyard_disk::real_path;
use toolyard_net::NetGrant;

use super::edit::{Purpose, push, remove, set};
use super::{Config, ConfigFile, check_database, check_folder};
use crate::error::Error;
use crate::home::absolute;
use crate::name::PluginName;

/// Something that the operator lets a plugin reach.
///
/// ```
/// use toolyard::{Grant, Host};
///
/// let builder = Host::builder()
///     .grant("notes", Grant::Dir { host: "notes".into(), guest: Some("/notes".into()), write: true })
///     .grant("weather", Grant::Net("api.example.com".parse()?));
/// # Ok::<(), toolyard::InvalidNetGrant>(())
/// ```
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
        if name.contains("://") {
            Self::Postgres(name.into())
        } else {
            Self::Sql(Some(locate(Path::new(name))))
        }
    }

    /// Adds this to a plugin's settings, in their JSON form.
    pub(crate) fn add_to(&self, settings: &mut serde_json::Map<String, serde_json::Value>) {
        use serde_json::json;
        let path = |path: &Path| {
            absolute(path)
                .unwrap_or_else(|_| path.into())
                .to_string_lossy()
                .into_owned()
        };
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
            (_, value) => {
                settings.insert(key.into(), value);
            }
        }
    }
}

impl ConfigFile {
    /// Adds a grant.
    pub fn grant(&self, plugin: &PluginName, grant: &Grant) -> Result<(), Error> {
        let config = Config::read(&self.home)?;
        let guarded = |from_writing| config.guarded_paths(Some(&self.home), from_writing);
        self.edit_plugin(Purpose::Granting, plugin, |table| {
            match grant {
                Grant::Dir { host, guest, write } => {
                    let host = absolute(host)?;
                    check_folder(&host, &guarded(*write)).map_err(Error::NotGrantable)?;
                    let mut dir = InlineTable::from_iter([("host", host.to_string_lossy().as_ref())]);
                    if let Some(guest) = guest {
                        dir.insert("guest", Value::from(guest.as_str()));
                    }
                    if *write {
                        dir.insert("write", Value::from(true));
                    }
                    let place = |entry: &dyn TableLike| {
                        text(entry, "guest")
                            .or(text(entry, "host"))
                            .map(|path| self.home.resolve(Path::new(path)))
                    };
                    remove_dirs(table, |entry| place(entry) == place(&dir));
                    match table.entry("dirs").or_insert(value(Array::new())) {
                        Item::ArrayOfTables(dirs) => dirs.push(dir.into_table()),
                        Item::Value(Value::Array(dirs)) => push(dirs, dir),
                        _ => {}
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
                    check_database(&path, &guarded(true)).map_err(Error::NotGrantable)?;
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
        self.edit_plugin(Purpose::Revoking, plugin, |table| {
            let was_granted = match grant {
                Grant::Dir { host, .. } => {
                    let real = real_path(&absolute(host)?);
                    let is_it = |entry: &dyn TableLike| {
                        text(entry, "host").is_some_and(|path| real_path(&self.home.resolve(Path::new(path))) == real)
                    };
                    remove_dirs(table, |entry| {
                        is_it(entry) || text(entry, "guest").is_some_and(|guest| Path::new(guest) == host)
                    })
                }
                Grant::Net(origin) => table
                    .get_mut("net")
                    .and_then(Item::as_array_mut)
                    .is_some_and(|net| remove(net, |entry| names(entry, origin))),
                // These keys are set to false and not removed, since a bundled plugin has them by default.
                Grant::Sql(_) | Grant::Postgres(_) | Grant::SharedSql(_) | Grant::Sampling => {
                    set(
                        table,
                        if matches!(grant, Grant::Sampling) {
                            "sampling"
                        } else {
                            "sql"
                        },
                        false,
                    );
                    true
                }
            };
            if !was_granted {
                return Err(Error::NotFound(format!(
                    "{plugin} has no such grant; `toolyard inspect {plugin}` shows what it has"
                )));
            }
            Ok(())
        })
    }
}

fn text<'a>(table: &'a dyn TableLike, key: &str) -> Option<&'a str> {
    table.get(key)?.as_str()
}

fn names(entry: &Value, origin: &NetGrant) -> bool {
    entry.as_str().is_some_and(|text| text.parse().as_ref() == Ok(origin))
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
