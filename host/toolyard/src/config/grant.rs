//! Giving and taking away grants in `toolyard.toml`.

use std::path::{Path, PathBuf};

use toml_edit::{Array, InlineTable, Item, TableLike, Value, value};
use toolyard_disk::real_path;
use toolyard_net::NetGrant;

use super::edit::{Purpose, push, remove, set};
use super::{Config, ConfigFile, PluginConfig, SqlConfig, check_database, check_folder};
use crate::error::Error;
use crate::home::{Home, absolute};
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
    /// Calling the other tools whose names match this glob, as its caller.
    Calls(String),
}

/// The one spelling of a place where a plugin sees a folder.
pub(crate) fn guest_path(guest: &str) -> String {
    format!("/{}", guest.replace('\\', "/").trim_matches('/'))
}

/// Where a plugin sees a folder.
fn place_of(home: &Home, host: &Path, guest: Option<&str>) -> String {
    guest_path(guest.unwrap_or(&home.resolve(host).to_string_lossy()))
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

    /// Describes what a plugin with this config would lose by this grant, which takes its place.
    pub(crate) fn displaces(&self, config: &PluginConfig, home: &Home) -> Option<String> {
        let real = |path: &Path| real_path(&home.resolve(path));
        let database = match self {
            Self::Net(_) | Self::Sampling | Self::Calls(_) => return None,
            Self::Dir { host, guest, write } => {
                let host = absolute(host).ok()?;
                let place = |host: &Path, guest: &Option<String>| place_of(home, host, guest.as_deref());
                let old = config
                    .dirs
                    .iter()
                    .find(|dir| place(&dir.host, &dir.guest) == place(&host, guest))?;
                let is_a_loss = real(&old.host) != real(&host) || old.write && !write;
                let verb = if old.write { "write" } else { "read" };
                return is_a_loss.then(|| format!("its grant to {verb} {}", old.host.display()));
            }
            database => database,
        };
        match (&config.sql, database) {
            (SqlConfig::None, _) | (SqlConfig::Own, Self::Sql(None)) => None,
            (SqlConfig::File(old), Self::Sql(Some(new))) if real(old) == real(&absolute(new).ok()?) => None,
            (SqlConfig::Share(old), Self::SharedSql(new)) if old == new => None,
            (SqlConfig::Own, _) => Some("its own database".into()),
            (SqlConfig::File(old), _) => Some(format!("the database {}", old.display())),
            (SqlConfig::Share(old), _) => Some(format!("the database of {old}")),
            (SqlConfig::Postgres(_), _) => Some("the PostgreSQL database that it has".into()),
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
            Self::Calls(glob) => ("calls", json!([glob])),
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
    /// Where the plugin sees the folder of an entry of `dirs`.
    fn place_of(&self, entry: &dyn TableLike) -> Option<String> {
        Some(place_of(
            &self.home,
            Path::new(text(entry, "host")?),
            text(entry, "guest"),
        ))
    }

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
                    remove_dirs(table, |entry| self.place_of(entry) == self.place_of(&dir));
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
                Grant::Calls(glob) => {
                    let calls = table.entry("calls").or_insert(value(Array::new())).as_array_mut();
                    if let Some(calls) = calls.filter(|calls| !calls.iter().any(|entry| entry.as_str() == Some(glob))) {
                        push(calls, glob);
                    }
                }
            }
            Ok(())
        })
    }

    /// Takes a grant away.
    pub fn revoke(&self, plugin: &PluginName, grant: &Grant) -> Result<(), Error> {
        self.edit_plugin(Purpose::Revoking, plugin, |table| {
            let was_granted = match grant {
                Grant::Dir { host, guest, .. } => {
                    let real = real_path(&absolute(host)?);
                    let is_it = |entry: &dyn TableLike| {
                        text(entry, "host").is_some_and(|path| real_path(&self.home.resolve(Path::new(path))) == real)
                    };
                    // One folder can be granted at several places. If none is named, it goes from all of them.
                    remove_dirs(table, |entry| match guest {
                        Some(guest) => is_it(entry) && self.place_of(entry) == Some(guest_path(guest)),
                        None => is_it(entry) || text(entry, "guest").is_some_and(|guest| Path::new(guest) == host),
                    })
                }
                Grant::Net(origin) => table
                    .get_mut("net")
                    .and_then(Item::as_array_mut)
                    .is_some_and(|net| remove(net, |entry| names(entry, origin))),
                Grant::Calls(glob) => match table.get_mut("calls").and_then(Item::as_array_mut) {
                    Some(calls) => remove(calls, |entry| entry.as_str() == Some(glob)),
                    // A bundled plugin has this one by default.
                    None if glob == "*" => {
                        set(table, "calls", Array::new());
                        true
                    }
                    None => false,
                },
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
                return Err(Error::NoSuchGrant(plugin.to_string()));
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
