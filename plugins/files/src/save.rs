//! Saving a file in one step, so that nobody sees half of it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::time::{Duration, Instant};

use toolyard_sdk::Result;

use crate::git_folder;
use crate::place::Place;

/// A draft that nobody has written to for this long was left by a call that was stopped.
const ABANDONED_AFTER: Duration = Duration::from_secs(20);
const PATIENCE: Duration = Duration::from_secs(25);
const PAUSE: Duration = Duration::from_millis(2);
pub const MOST_LINKS: usize = 40;
/// A draft's name must stay within the 255 bytes that file systems allow.
const KEPT_BYTES_OF_A_NAME: usize = 200;

/// The next version of a file, beside it. Only one call at a time can have it, in any process, so it is a lock too.
pub struct Draft {
    file: File,
    path: String,
    pub target: String,
    is_saved: bool,
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Where a path leads. Renaming over a symlink would replace the link, and leave its file as it was.
fn follow_links(path: &str) -> String {
    let next = |path: &String| {
        fs::symlink_metadata(path).ok().filter(|found| found.is_symlink())?;
        // A `..` stays for the host to resolve, since the folder before it may be a symlink too.
        Some(format!("{}/{}", split(path).0, fs::read_link(path).ok()?.to_str()?))
    };
    let steps = std::iter::successors(Some(path.to_owned()), next);
    steps.take(MOST_LINKS).last().unwrap_or_default()
}

fn is_abandoned(path: &str) -> bool {
    let changed = fs::symlink_metadata(path).and_then(|found| found.modified());
    changed.is_ok_and(|changed| changed.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
}

impl Draft {
    /// Waits for any other draft of the file.
    pub fn begin(path: &str) -> io::Result<Self> {
        let target = follow_links(path);
        let (folder, name) = split(&target);
        let name = &name[..name.floor_char_boundary(KEPT_BYTES_OF_A_NAME)];
        let path = format!("{folder}/.{name}.toolyard-draft");
        let started = Instant::now();
        loop {
            match File::create_new(&path) {
                Ok(file) => {
                    return Ok(Self {
                        file,
                        path,
                        target,
                        is_saved: false,
                    });
                }
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                Err(_) if started.elapsed() > PATIENCE => {
                    return Err(io::Error::other(format!("another call is writing it, as {path} shows")));
                }
                Err(_) if is_abandoned(&path) => _ = fs::remove_file(&path),
                Err(_) => wait_for_the_end_of(&path, started),
            }
        }
    }

    pub fn save(mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.file.sync_data()?;
        fs::rename(&self.path, &self.target)?;
        self.is_saved = true;
        Ok(())
    }
}

/// This only looks, since each try to make a file counts against the host's limit on writing.
fn wait_for_the_end_of(path: &str, started: Instant) {
    while fs::symlink_metadata(path).is_ok() && !is_abandoned(path) && started.elapsed() <= PATIENCE {
        std::thread::sleep(PAUSE);
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_saved {
            _ = fs::remove_file(&self.path);
        }
    }
}

/// Says whether the file is there. It fails for one that may not be changed, which a rename would replace regardless.
pub fn check_writable(path: &str) -> io::Result<bool> {
    match File::options().write(true).open(path) {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

/// Says whether there was such a file before.
pub fn write(place: &Place, bytes: &[u8]) -> Result<bool> {
    git_folder::keep_out(place)?;
    let write = || {
        let was_there = check_writable(&place.path)?;
        let (folder, _) = split(&place.path);
        if !was_there && fs::metadata(folder).is_err() {
            fs::create_dir_all(folder)?;
        }
        Draft::begin(&place.path)?.save(bytes)?;
        Ok(was_there)
    };
    write().map_err(|error| place.explain(error))
}
