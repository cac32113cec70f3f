use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use super::{Hold, Reader, Shelf, Stored};
use crate::disk;

/// A file's time can lag the clock by a tick, or on some file systems by two seconds.
const LAG: Duration = Duration::from_secs(2);

pub(super) struct Folder(pub PathBuf);

/// The file is locked, which tells readers that its writer is alive.
struct Held(File, PathBuf);

impl Shelf for Folder {
    fn list(&self) -> io::Result<Vec<(String, Stored)>> {
        let mut files = Vec::new();
        for entry in disk::unless_missing(fs::read_dir(&self.0))?.into_iter().flatten() {
            let entry = entry?;
            if let Some(metadata) = disk::unless_missing(entry.metadata())? {
                let written = (metadata.modified()? + LAG).try_into().unwrap_or(Timestamp::MAX);
                files
                    .push((entry.file_name().to_string_lossy().into_owned(), Stored { size: metadata.len(), written }));
            }
        }
        Ok(files)
    }

    fn open(&self, name: &str) -> io::Result<Option<Box<dyn Reader>>> {
        Ok(disk::unless_missing(File::open(self.0.join(name)))?.map(|file| Box::new(file) as _))
    }

    fn hold(&self, name: &str) -> io::Result<Box<dyn Hold>> {
        let file = disk::lock(&self.0.join(name))?;
        disk::sync_folder(&self.0)?;
        Ok(Box::new(Held(file, self.0.join(name))))
    }

    fn is_held(&self, name: &str) -> io::Result<bool> {
        Ok(File::open(self.0.join(name)).is_ok_and(|file| file.try_lock_shared().is_err()))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }

    fn remove_start(&self, name: &str, bytes: u64) -> io::Result<()> {
        let mut file = File::open(self.0.join(name))?;
        file.seek(SeekFrom::Start(bytes))?;
        disk::replace(&self.0.join(name), file)
    }
}

impl Hold for Held {
    fn append(&mut self, at: u64, bytes: &[u8], is_retry: bool) -> io::Result<bool> {
        // By its path, since someone may have removed the file.
        match self.1.metadata().map(|metadata| metadata.len()) {
            Ok(length) if length == at => {}
            Ok(length) if length > at && is_retry => self.0.set_len(at)?,
            _ => return Ok(false),
        }
        self.0.write_all(bytes)?;
        self.0.sync_data().map(|()| true)
    }
}
