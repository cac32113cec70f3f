//! A consistent copy of a home that may be in use.

use std::fs::{self, File};
use std::path::Path;

use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::error::AtPath;
use crate::home::real_path;
use crate::{Error, Home, disk};

/// Made again as needed, or copied in another way.
const LEFT_OUT: [&str; 5] = ["cache", "data/locks", "data/listeners", "data/host/links", "data/journal"];

impl Home {
    /// Copies the home to a new folder, which is then a home itself. The journal is copied last, so it
    /// accounts for every write that the databases hold. This blocks.
    pub fn back_up(&self, folder: &Path) -> Result<(), Error> {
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
        // Under another name until it is whole.
        let parent = folder.parent().unwrap_or(&folder);
        let staged = disk::create_folder(parent).and_then(|()| tempfile::tempdir_in(parent)).at(parent)?;
        let copy = Home::new(staged.path().join("home"))?.with_cluster(None);
        copy_folder(&from, Path::new(""), copy.path())?;
        self.journal().copy_into(&copy.journal())?;
        // The journal's first entry may have come meanwhile, and with it the key.
        self.copy_document(crate::document::Document::SigningKey, &copy)?;
        fs::rename(copy.path(), &folder).and_then(|()| disk::sync_folder(parent)).at(&folder)
    }
}

fn copy_folder(home: &Path, inside: &Path, copy: &Path) -> Result<(), Error> {
    disk::create_folder(&copy.join(inside)).at(copy)?;
    for entry in fs::read_dir(home.join(inside)).at(&home.join(inside))? {
        let inside = inside.join(entry.at(home)?.file_name());
        let (from, to, name) = (home.join(&inside), copy.join(&inside), inside.to_string_lossy());
        let is_part_of_a_database = ["-wal", "-shm", "-journal"]
            .iter()
            .any(|end| name.strip_suffix(end).is_some_and(|name| is_sqlite(&home.join(name))));
        match () {
            () if is_part_of_a_database || LEFT_OUT.iter().any(|path| inside == Path::new(path)) => {}
            () if from.is_dir() => copy_folder(home, &inside, copy)?,
            () if !from.is_file() => {}
            () if is_sqlite(&from) => copy_database(&from, &to)?,
            () => disk::unless_missing(File::open(&from))
                .at(&from)?
                .map_or(Ok(()), |file| disk::replace(&to, file))
                .at(&to)?,
        }
    }
    disk::sync_folder(&copy.join(inside)).at(copy)
}

/// Asks SQLite, since closing a descriptor of ours would drop the locks that this process has on a database.
fn is_sqlite(file: &Path) -> bool {
    let Some(url) = url::Url::from_file_path(file).ok().filter(|_| file.is_file()) else { return false };
    // As immutable, or a file beside it could be taken for its journal and deleted.
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let open = Connection::open_with_flags(format!("{url}?immutable=1"), flags);
    let pages = open.and_then(|database| database.pragma_query_value(None, "page_count", |row| row.get::<_, u64>(0)));
    pages.map_or_else(
        |error| !matches!(error.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::CannotOpen)),
        |pages| pages > 0,
    )
}

fn copy_database(from: &Path, to: &Path) -> Result<(), Error> {
    let target = disk::open_append(to).at(to)?;
    let copy = || {
        let source = Connection::open_with_flags(from, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        source.busy_timeout(std::time::Duration::from_secs(60))?;
        source.execute("VACUUM INTO ?", [to.to_string_lossy()])
    };
    copy().map_err(std::io::Error::other).at(from)?;
    target.sync_all().at(to)
}
