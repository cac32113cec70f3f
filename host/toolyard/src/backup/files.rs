//! Copying a home's files, and its SQLite databases while they are in use. All of this blocks.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};
use rusqlite::{Connection, OpenFlags};
use toolyard_disk as disk;
use toolyard_disk::open_databases::SIDE_FILE_SUFFIXES;
use toolyard_disk::{AtPath, DatabaseInUse, FileError, SafeFile, Stamp, real_path};

const SQLITE_HEADER: &[u8; 16] = b"SQLite format 3\0";
const MAX_DEPTH: usize = 200;
const DATABASE_TRIES: usize = 100;
const DATABASE_PAUSE: Duration = Duration::from_millis(20);
/// These paths are made again as needed, or copied in another way.
const NOT_COPIED: [&str; 8] = [
    "cache",
    "replaced",
    "backup.json",
    "data/locks",
    "data/listeners",
    "data/host/links",
    "data/journal",
    "data/reserve",
];

/// Copies the folder at the path `inside` the home.
pub(super) fn copy_folder(home: &Path, inside: &Path, copy: &Path) -> Result<(), FileError> {
    disk::create_folder(&copy.join(inside)).at(copy)?;
    for entry in fs::read_dir(home.join(inside)).at(&home.join(inside))? {
        let inside = inside.join(entry.at(home)?.file_name());
        let from = home.join(&inside);
        let to = copy.join(&inside);
        let name = inside.to_string_lossy();
        let is_side_file = SIDE_FILE_SUFFIXES
            .iter()
            .any(|end| name.strip_suffix(end).is_some_and(|name| is_sqlite(&home.join(name))));
        if is_side_file || NOT_COPIED.iter().any(|path| inside == Path::new(path)) {
            continue;
        }
        if inside == Path::new("data/servers") {
            let open = |path: &Path| Dir::open_ambient_dir(path, cap_std::ambient_authority()).at(path);
            disk::create_folder(&to).at(&to)?;
            copy_untrusted(&open(&from)?, &to, 0).at(&from)?;
        } else if from.is_dir() {
            copy_folder(home, &inside, copy)?;
        } else if is_sqlite(&from) {
            copy_database(&from, &to)?;
        } else if from.is_file() {
            copy_file(&from, &to)?;
        }
    }
    disk::sync_folder(&copy.join(inside)).at(copy)
}

/// Copies what confined processes have written. They may be changing it now, so no link is ever followed.
fn copy_untrusted(from: &Dir, to: &Path, depth: usize) -> io::Result<()> {
    if depth > MAX_DEPTH {
        return Err(io::Error::other(format!(
            "{} is more than {MAX_DEPTH} folders deep",
            to.display()
        )));
    }
    for entry in from.entries()? {
        let entry = entry?;
        let name = entry.file_name();
        let copy = to.join(&name);
        let copy_entry = || {
            let kind = entry.file_type()?;
            if kind.is_dir() {
                disk::create_folder(&copy)?;
                return copy_untrusted(&from.open_dir_nofollow(&name)?, &copy, depth + 1);
            }
            #[cfg(unix)]
            if kind.is_symlink() {
                return std::os::unix::fs::symlink(from.read_link_contents(&name)?, &copy);
            }
            if kind.is_file() && !is_beside_its_database(from, &name) {
                copy_with_side_files(from, &name, to)?;
            }
            Ok(())
        };
        disk::unless_missing(copy_entry())?;
    }
    Ok(())
}

fn open_untrusted(folder: &Dir, name: &OsStr) -> io::Result<fs::File> {
    let mut options = OpenOptions::new();
    options.read(true).follow(FollowSymlinks::No).nonblock(true);
    Ok(folder.open_with(name, &options)?.into_std())
}

fn is_untrusted_sqlite(folder: &Dir, name: &OsStr) -> bool {
    open_untrusted(folder, name).is_ok_and(has_sqlite_header)
}

fn has_sqlite_header(mut file: impl Read) -> bool {
    let mut header = [0; SQLITE_HEADER.len()];
    file.read_exact(&mut header).is_ok() && header == *SQLITE_HEADER
}

fn is_beside_its_database(folder: &Dir, name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let mut databases = SIDE_FILE_SUFFIXES.iter().filter_map(|end| name.strip_suffix(end));
    databases.any(|database| is_untrusted_sqlite(folder, database.as_ref()))
}

/// The host does not give a process's database to SQLite. Its files are copied again until none has changed meanwhile,
/// which leaves them as a crash would, and SQLite recovers from that.
fn copy_with_side_files(from: &Dir, name: &OsStr, to: &Path) -> io::Result<()> {
    if !is_untrusted_sqlite(from, name) {
        return copy_untrusted_file(from, name, to);
    }
    // The third side file is only an index, which SQLite makes again.
    let names = ["", "-wal", "-journal"].map(|end| OsString::from_iter([name, end.as_ref()]));
    let stamp = |name: &OsString| Some(Stamp::from(open_untrusted(from, name).ok()?.metadata().ok()?));
    for _ in 0..DATABASE_TRIES {
        let before = names.each_ref().map(stamp);
        for name in &names {
            disk::unless_missing(fs::remove_file(to.join(name)))?;
            disk::unless_missing(copy_untrusted_file(from, name, to))?;
        }
        if names.each_ref().map(stamp) == before {
            return Ok(());
        }
        std::thread::sleep(DATABASE_PAUSE);
    }
    Err(io::Error::other(format!(
        "a server keeps writing to its database {}; disable it while you make the backup",
        name.display()
    )))
}

fn copy_untrusted_file(from: &Dir, name: &OsStr, to: &Path) -> io::Result<()> {
    let mut file = open_untrusted(from, name)?;
    let copy = to.join(name);
    io::copy(&mut file, &mut fs::File::create_new(&copy)?)?;
    fs::set_permissions(&copy, file.metadata()?.permissions())?;
    disk::inherit_owner(&copy)
}

/// The copy keeps the modification time, which is how the journal tells that a stored secret has changed.
pub(super) fn copy_file(from: &Path, to: &Path) -> Result<(), FileError> {
    match disk::unless_missing(SafeFile::open(from)) {
        Ok(Some(file)) => {
            let modified = disk::unless_missing(from.metadata().and_then(|metadata| metadata.modified())).at(from)?;
            disk::replace(to, file).at(to)?;
            let Some(time) = modified else { return Ok(()) };
            disk::open_private(to).at(to)?.set_modified(time).at(to)
        }
        // The file is a link to a side file of an open database, and is of no use by itself.
        Err(error) if DatabaseInUse::caused(&error) => Ok(()),
        other => other.map(drop).at(from),
    }
}

fn is_sqlite(file: &Path) -> bool {
    if !file.is_file() {
        return false;
    }
    match SafeFile::open(file) {
        Ok(file) => has_sqlite_header(file),
        Err(error) => DatabaseInUse::caused(&error) && !is_link_to_a_side_file(file),
    }
}

/// Even SQLite must not open a side file as a database, since closing it would drop this process's locks on it.
fn is_link_to_a_side_file(file: &Path) -> bool {
    let real = real_path(file).to_string_lossy().into_owned();
    // The name that SQLite knows it by cannot be found from a hard link.
    #[cfg(unix)]
    if file
        .metadata()
        .is_ok_and(|file| std::os::unix::fs::MetadataExt::nlink(&file) > 1)
    {
        return !SIDE_FILE_SUFFIXES
            .iter()
            .any(|end| Path::new(&format!("{real}{end}")).exists());
    }
    SIDE_FILE_SUFFIXES.iter().any(|end| real.ends_with(end))
}

pub(super) fn copy_database(from: &Path, to: &Path) -> Result<(), FileError> {
    let target = disk::open_private(to).at(to)?;
    let copy = || {
        let source = Connection::open_with_flags(from, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        source.busy_timeout(Duration::from_secs(60))?;
        source.execute("VACUUM INTO ?", [to.to_string_lossy()])
    };
    copy().map_err(std::io::Error::other).at(from)?;
    target.sync_all().at(to)
}
