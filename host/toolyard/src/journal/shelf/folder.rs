use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use super::{Hold, Reader, Shelf, Stored};
use crate::disk;

/// A file's time can lag the clock by a tick, or on some file systems by two seconds.
const LAG: Duration = Duration::from_secs(2);

pub(super) struct Folder(pub PathBuf);

/// The file is locked, which tells readers that its writer is alive.
struct Held(File, PathBuf);

/// A file as it reads past the zeros that pruning on a full disk leaves at its start.
struct PastHole {
    file: File,
    hole: u64,
}

impl PastHole {
    fn open(path: &Path) -> io::Result<Self> {
        let (mut reader, mut hole) = (BufReader::with_capacity(512, File::open(path)?), 0);
        while let zeros @ 1.. = reader.fill_buf()?.iter().take_while(|byte| **byte == 0).count() {
            reader.consume(zeros);
            hole += zeros as u64;
        }
        let mut file = reader.into_inner();
        file.seek(SeekFrom::Start(hole))?;
        Ok(Self { file, hole })
    }
}

impl Read for PastHole {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

impl Seek for PastHole {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let to = if let SeekFrom::Start(offset) = to { SeekFrom::Start(self.hole + offset) } else { to };
        Ok(self.file.seek(to)?.saturating_sub(self.hole))
    }
}

/// Frees a file's first bytes without writing anything. They read as zeros afterwards.
#[cfg(target_os = "linux")]
fn punch_hole(path: &Path, bytes: u64) -> io::Result<()> {
    use rustix::fs::{FallocateFlags, fallocate};
    let file = File::options().write(true).open(path)?;
    fallocate(&file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, bytes)?;
    file.sync_all()
}

#[cfg(not(target_os = "linux"))]
fn punch_hole(_: &Path, _: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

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
        Ok(disk::unless_missing(PastHole::open(&self.0.join(name)))?.map(|file| Box::new(file) as _))
    }

    fn hold(&self, name: &str) -> io::Result<Box<dyn Hold>> {
        let file = disk::lock(&self.0.join(name))?;
        disk::sync_folder(&self.0)?;
        Ok(Box::new(Held(file, self.0.join(name))))
    }

    fn is_held(&self, name: &str) -> io::Result<bool> {
        Ok(disk::unless_missing(File::open(self.0.join(name)))?.is_some_and(|file| file.try_lock_shared().is_err()))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        disk::replace(&self.0.join(name), bytes)
    }

    fn remove_start(&self, name: &str, bytes: u64) -> io::Result<()> {
        let path = self.0.join(name);
        let mut file = PastHole::open(&path)?;
        file.seek(SeekFrom::Start(bytes))?;
        match disk::replace(&path, &mut file) {
            Err(error) if disk::is_full(&error) => punch_hole(&path, file.hole + bytes).map_err(|_| error),
            replaced => replaced,
        }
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
