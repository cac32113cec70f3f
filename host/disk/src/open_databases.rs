//! Keeps everything but SQLite away from the databases that this process has open.
//!
//! Closing any descriptor of a file drops every POSIX lock that the process holds on it. Another
//! program then takes the database for unused, and committed rows are lost. Those locks belong to
//! the whole process, so this list does too, whatever hosts it holds.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use cap_primitives::fs::Metadata;
use parking_lot::{Mutex, RwLock};

/// What SQLite adds to a database's name to name its side files.
pub const SIDE_FILE_SUFFIXES: [&str; 3] = ["-wal", "-shm", "-journal"];

static DATABASES: RwLock<Vec<Arc<Listed>>> = RwLock::new(Vec::new());
/// Counts additions to `DATABASES`.
static GENERATION: AtomicU64 = AtomicU64::new(0);
/// Descriptors that cannot be closed yet.
static PARKED: Mutex<Vec<Arc<File>>> = Mutex::new(Vec::new());

/// The error inside the [`io::Error`] that refuses such a file.
#[derive(Debug, thiserror::Error)]
#[error("it is part of a database that this host has open, and opening it again could lose rows")]
pub struct DatabaseInUse;

impl DatabaseInUse {
    /// Whether this is the cause of `error`.
    pub fn caused(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

impl From<DatabaseInUse> for io::Error {
    fn from(cause: DatabaseInUse) -> Self {
        Self::new(io::ErrorKind::PermissionDenied, cause)
    }
}

/// A file's device and inode, which are the same by every path and link.
#[derive(Clone, Copy, PartialEq)]
struct FileId(u64, u64);

impl FileId {
    /// Returns `None` on Windows, which needs no id because its locks belong to each handle.
    fn of(metadata: &Metadata) -> Option<Self> {
        use cap_fs_ext::MetadataExt;
        cfg!(unix).then(|| Self(metadata.dev(), metadata.ino()))
    }

    fn at(path: &Path) -> Option<Self> {
        Self::of(&Metadata::from_just_metadata(path.metadata().ok()?))
    }
}

struct Listed {
    path: PathBuf,
    /// The database is in a folder that no grant exposes, so only a hard link can lead to it.
    is_private: bool,
    /// SQLite keeps the side files beside the file that a symlink leads to.
    real_path: OnceLock<PathBuf>,
}

impl Listed {
    fn real_path(&self) -> &Path {
        match self.real_path.get() {
            Some(known) => known,
            None => self
                .path
                .canonicalize()
                .map_or(&self.path, |real| self.real_path.get_or_init(|| real)),
        }
    }

    /// The database's own file, and its side files.
    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let suffixes = [""].into_iter().chain(SIDE_FILE_SUFFIXES);
        suffixes.map(|suffix| OsString::from_iter([self.real_path().as_os_str(), suffix.as_ref()]).into())
    }
}

/// Keeps a database on the list. It must outlive every connection to that database.
pub struct Registration(Arc<Listed>);

impl Registration {
    /// Lists a database. `is_private` says that it is in a folder which no grant exposes.
    pub fn new(path: &Path, is_private: bool) -> Arc<Self> {
        let listed = Arc::new(Listed {
            path: path.into(),
            is_private,
            real_path: OnceLock::new(),
        });
        let mut databases = DATABASES.write();
        databases.push(listed.clone());
        GENERATION.fetch_add(1, SeqCst);
        Arc::new(Self(listed))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        DATABASES.write().retain(|listed| !Arc::ptr_eq(listed, &self.0));
        close_parked();
    }
}

fn is_listed(databases: &[Arc<Listed>], file: &Metadata) -> bool {
    let Some(id) = FileId::of(file) else { return false };
    let has_other_names = cap_fs_ext::MetadataExt::nlink(file) > 1;
    let mut reachable = databases.iter().filter(|listed| !listed.is_private || has_other_names);
    reachable.any(|listed| listed.files().any(|path| FileId::at(&path) == Some(id)))
}

/// Whether this is a file of an open database, or a folder above one.
pub fn is_or_holds_a_database(entry: &Metadata) -> bool {
    let databases = DATABASES.read();
    if !entry.is_dir() {
        return is_listed(&databases, entry);
    }
    let Some(id) = FileId::of(entry) else { return false };
    let mut reachable = databases.iter().filter(|listed| !listed.is_private);
    reachable.any(|listed| {
        listed
            .real_path()
            .ancestors()
            .any(|folder| FileId::at(folder) == Some(id))
    })
}

/// Whether SQLite would take a file of this name, in the folder that `folder` describes, for part of an open database.
pub fn is_reserved_name(name: &OsStr, folder: impl Fn() -> io::Result<Metadata>) -> bool {
    let is_here = |file: PathBuf| {
        file.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
            && folder().is_ok_and(|folder| file.parent().and_then(FileId::at) == FileId::of(&folder))
    };
    DATABASES
        .read()
        .iter()
        .filter(|listed| !listed.is_private)
        .any(|listed| listed.files().any(is_here))
}

/// Finds the databases that are not on the list, such as those of an application that embeds the host.
#[cfg(target_os = "linux")]
fn is_locked_by_this_process(file: &File) -> bool {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;
    // SAFETY: a `flock` is plain numbers, and all zeros stands for the whole file.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = libc::F_WRLCK as _;
    // SAFETY: the descriptor is open, and this command only fills in `lock`. Unlike `F_GETLK`, it sees our own locks.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &mut lock) } != 0
        || i32::from(lock.l_type) == libc::F_UNLCK
    {
        return false;
    }
    if lock.l_pid == std::process::id().cast_signed() {
        return true;
    }
    // That was another process's lock, and ours may be behind it.
    let (Ok(locks), Ok(metadata)) = (std::fs::read_to_string("/proc/locks"), file.metadata()) else {
        return true;
    };
    let process = std::process::id().to_string();
    let inode = format!(":{}", metadata.ino());
    locks.lines().any(|line| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        matches!(fields[..], [_, "POSIX", _, _, holder, place, ..] if holder == process && place.ends_with(&inode))
    })
}

#[cfg(not(target_os = "linux"))]
fn is_locked_by_this_process(_: &File) -> bool {
    false
}

fn is_in_use(databases: &[Arc<Listed>], file: &File) -> bool {
    Metadata::from_file(file).is_ok_and(|metadata| is_listed(databases, &metadata)) || is_locked_by_this_process(file)
}

fn close_parked() {
    let databases = DATABASES.read();
    PARKED
        .lock()
        .retain(|file| Arc::strong_count(file) > 1 || is_in_use(&databases, file));
}

/// An open file that is not closed while that would drop a database's locks.
pub struct SafeFile {
    file: Option<Arc<File>>,
    /// The generation at which the file was seen not to be a database.
    checked: Option<u64>,
}

impl SafeFile {
    /// Opens a file for reading, unless it is part of an open database.
    pub fn open(path: &Path) -> io::Result<Self> {
        let before = Metadata::from_just_metadata(path.metadata()?);
        Self::open_with(Some(&before), || File::open(path)).map(|(file, _)| file)
    }

    /// Runs `open`, unless `before` shows a database. The path may lead elsewhere by then, so what was opened is checked too.
    pub fn open_with(
        before: Option<&Metadata>,
        open: impl FnOnce() -> io::Result<File>,
    ) -> io::Result<(Self, Metadata)> {
        let generation = GENERATION.load(SeqCst);
        if before.is_some_and(is_known_to_be_in_use) {
            return Err(DatabaseInUse.into());
        }
        let mut opened = Self {
            file: Some(Arc::new(open()?)),
            checked: None,
        };
        let metadata = Metadata::from_file(opened.file())?;
        let is_as_before = before.and_then(FileId::of) == FileId::of(&metadata);
        if !is_as_before && is_listed(&DATABASES.read(), &metadata) || is_locked_by_this_process(opened.file()) {
            return Err(DatabaseInUse.into());
        }
        opened.checked = Some(generation);
        Ok((opened, metadata))
    }

    /// The open file. It stays open for as long as any clone of this does.
    pub fn file(&self) -> &Arc<File> {
        self.file.as_ref().expect("it is held until this is dropped")
    }

    /// Whether a descriptor or a stream of the guest's still refers to it.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(self.file()) > 1
    }
}

/// Checks without opening the file. A parked descriptor is used if there is one, so that retries park no more.
fn is_known_to_be_in_use(file: &Metadata) -> bool {
    let is_it = |parked: &File| Metadata::from_file(parked).is_ok_and(|parked| FileId::of(&parked) == FileId::of(file));
    let is_on_the_list = is_listed(&DATABASES.read(), file);
    is_on_the_list
        || PARKED
            .lock()
            .iter()
            .any(|parked| is_it(parked) && is_locked_by_this_process(parked))
}

impl Read for SafeFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&**self.file()).read(buffer)
    }

    fn read_to_end(&mut self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        (&**self.file()).read_to_end(buffer)
    }
}

impl Drop for SafeFile {
    fn drop(&mut self) {
        let is_shared = self.is_shared();
        let Some(file) = self.file.take() else { return };
        // The list stays locked until the file is closed, so that no database is opened in between.
        let databases = DATABASES.read();
        let must_stay_open = if self.checked == Some(GENERATION.load(SeqCst)) {
            is_locked_by_this_process(&file)
        } else {
            is_in_use(&databases, &file)
        };
        if is_shared || must_stay_open {
            PARKED.lock().push(file);
        } else {
            drop(file);
        }
        drop(databases);
        close_parked();
    }
}

/// Like [`std::fs::read`], for a path that could lead to an open database.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    SafeFile::open(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}
