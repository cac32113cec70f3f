//! A consistent copy of a home that may be in use.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};
use serde::{Deserialize, Serialize};
use toolyard_sandbox::{DatabaseInUse, SafeFile};

use crate::config::{Config, DatabaseUrl, SqlConfig};
use crate::document::Document;
use crate::error::AtPath;
use crate::home::real_path;
use crate::{Error, Home, PluginName, clock, disk};

const VERSION: u32 = 1;
const SQLITE_HEADER: &[u8; 16] = b"SQLite format 3\0";
const SIDE_FILES: [&str; 3] = ["-wal", "-shm", "-journal"];
const MARKER: &str = "backup.json";
/// Made again as needed, or copied in another way.
const NOT_COPIED: [&str; 8] =
    ["cache", "replaced", MARKER, "data/locks", "data/listeners", "data/host/links", "data/journal", "data/reserve"];

/// `backup.json`, which tells a backup from a home that has been in use all along.
#[derive(Deserialize, Serialize)]
pub(crate) struct Marker {
    version: u32,
    pub made: String,
}

/// A database that a backup does not hold.
#[derive(Debug)]
#[non_exhaustive]
pub struct LeftOut {
    /// The plugin that uses it.
    pub plugin: PluginName,
    /// Its path, or its URL without the password.
    pub database: String,
}

impl Home {
    /// Copies the home to a new folder, which is then a home itself, and names the databases that
    /// are kept elsewhere. This blocks.
    pub fn back_up(&self, folder: &Path) -> Result<Vec<LeftOut>, Error> {
        let (from, folder) = (self.path().canonicalize().at(self.path())?, real_path(Home::new(folder)?.path()));
        if self.cluster()?.is_some() {
            return Err(Error::Invalid(
                "a cluster's keys, journal and data are in PostgreSQL; back those up with pg_dump or pg_basebackup"
                    .into(),
            ));
        } else if folder.starts_with(&from) {
            return Err(Error::Invalid("a backup goes outside the home".into()));
        } else if folder.exists() && fs::read_dir(&folder).at(&folder)?.next().is_some() {
            return Err(Error::Invalid(format!("{} is not empty; a backup goes into a new folder", folder.display())));
        }
        // Such a backup would have none of the settings that are in force.
        if Config::read(self).is_ok_and(|config| config.is_blank())
            && self.statuses().iter().any(|host| host.has_settings)
        {
            return Err(Error::BlankConfig(self.config_file()));
        }
        // Under another name until it is whole.
        let parent = folder.parent().unwrap_or(&folder);
        let staged = disk::create_folder(parent).and_then(|()| tempfile::tempdir_in(parent)).at(parent)?;
        let copy = Home::new(staged.path().join("home"))?.with_cluster(None);
        let marker = serde_json::json!(Marker { version: VERSION, made: clock::now() });
        let no_pruning = self.lock_everywhere("prune")?;
        self.copy_into(&copy)?;
        drop(no_pruning);
        copy.save(&copy.marker_file(), &format!("{marker:#}\n"))?;
        fs::rename(copy.path(), &folder).and_then(|()| disk::sync_folder(parent)).at(&folder)?;
        Ok(self.databases_elsewhere(&from))
    }

    /// The journal is copied last, so it accounts for every write that the databases hold.
    pub(crate) fn copy_into(&self, copy: &Self) -> Result<(), Error> {
        copy_folder(self.path(), Path::new(""), copy.path())?;
        self.journal().copy_into(&copy.journal())?;
        // The journal's first entry may have come meanwhile, and with it the key.
        self.copy_document(Document::SigningKey, copy)
    }

    pub(crate) fn marker_file(&self) -> PathBuf {
        self.path().join(MARKER)
    }

    /// What says that this folder is a backup, if it is one.
    pub(crate) fn backup_marker(&self) -> Result<Option<Marker>, Error> {
        let path = self.marker_file();
        let Some(text) = disk::read_text(&path).at(&path)? else { return Ok(None) };
        match serde_json::from_str::<Marker>(&text) {
            Ok(marker) if marker.version == VERSION => Ok(Some(marker)),
            _ => Err(Error::Invalid(format!("{} is damaged, or from a newer release", path.display()))),
        }
    }

    /// What is wrong with using this folder as it is, if it is a backup, and the fix.
    pub(crate) fn restored_by_hand(&self) -> Option<(String, String)> {
        let made = self.backup_marker().ok()??.made;
        Some((
            format!("this home is a backup from {made}, so keys and grants that were revoked since then work again"),
            format!(
                "put a backup in place with `toolyard restore`, or check the keys and grants and delete {}",
                self.marker_file().display()
            ),
        ))
    }

    fn databases_elsewhere(&self, root: &Path) -> Vec<LeftOut> {
        let plugins = Config::read(self).unwrap_or_default().plugins;
        let elsewhere = |sql: &SqlConfig| match sql {
            SqlConfig::File(path) if real_path(&self.resolve(path)).starts_with(root) => None,
            SqlConfig::File(path) => Some(self.resolve(path).display().to_string()),
            SqlConfig::Postgres(url) => Some(match (url.resolve(Some(self)), url) {
                (Ok(address), _) => address.to_string(),
                (_, DatabaseUrl::Env(variable)) => format!("the PostgreSQL database in ${variable}"),
                _ => "its PostgreSQL database".into(),
            }),
            SqlConfig::None | SqlConfig::Own | SqlConfig::Share(_) => None,
        };
        plugins
            .into_iter()
            .filter_map(|(plugin, config)| Some(LeftOut { plugin, database: elsewhere(&config.sql)? }))
            .collect()
    }
}

fn copy_folder(home: &Path, inside: &Path, copy: &Path) -> Result<(), Error> {
    disk::create_folder(&copy.join(inside)).at(copy)?;
    for entry in fs::read_dir(home.join(inside)).at(&home.join(inside))? {
        let inside = inside.join(entry.at(home)?.file_name());
        let (from, to, name) = (home.join(&inside), copy.join(&inside), inside.to_string_lossy());
        let is_side_file =
            SIDE_FILES.iter().any(|end| name.strip_suffix(end).is_some_and(|name| is_sqlite(&home.join(name))));
        if is_side_file || NOT_COPIED.iter().any(|path| inside == Path::new(path)) {
            continue;
        }
        if from.is_dir() {
            copy_folder(home, &inside, copy)?;
        } else if is_sqlite(&from) {
            copy_database(&from, &to)?;
        } else if from.is_file() {
            copy_file(&from, &to)?;
        }
    }
    disk::sync_folder(&copy.join(inside)).at(copy)
}

/// The copy keeps the time, which is how the journal tells that a stored secret has changed.
pub(crate) fn copy_file(from: &Path, to: &Path) -> Result<(), Error> {
    match disk::unless_missing(SafeFile::open(from)) {
        Ok(Some(file)) => {
            let modified = disk::unless_missing(from.metadata().and_then(|metadata| metadata.modified())).at(from)?;
            disk::replace(to, file).at(to)?;
            modified.map_or(Ok(()), |time| disk::open_append(to)?.set_modified(time)).at(to)
        }
        // A link to a side file of an open database, which means nothing by itself.
        Err(error) if DatabaseInUse::caused(&error) => Ok(()),
        other => other.map(drop).at(from),
    }
}

fn is_sqlite(file: &Path) -> bool {
    if !file.is_file() {
        return false;
    }
    match SafeFile::open(file) {
        Ok(mut file) => {
            let mut header = [0; SQLITE_HEADER.len()];
            file.read_exact(&mut header).is_ok() && header == *SQLITE_HEADER
        }
        Err(error) => DatabaseInUse::caused(&error) && !is_link_to_a_side_file(file),
    }
}

/// Even SQLite must not open one of those as a database, since closing it would drop its locks.
fn is_link_to_a_side_file(file: &Path) -> bool {
    let real = real_path(file).to_string_lossy().into_owned();
    // The name that SQLite knows it by cannot be found from a hard link.
    #[cfg(unix)]
    if file.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::nlink(&file) > 1) {
        return !SIDE_FILES.iter().any(|end| Path::new(&format!("{real}{end}")).exists());
    }
    SIDE_FILES.iter().any(|end| real.ends_with(end))
}

pub(crate) fn copy_database(from: &Path, to: &Path) -> Result<(), Error> {
    let target = disk::open_append(to).at(to)?;
    let copy = || {
        let source = Connection::open_with_flags(from, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        source.busy_timeout(std::time::Duration::from_secs(60))?;
        source.execute("VACUUM INTO ?", [to.to_string_lossy()])
    };
    copy().map_err(std::io::Error::other).at(from)?;
    target.sync_all().at(to)
}
