//! The journal's files, in `data/journal`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use toolyard_disk::{self as disk, AtPath};

use crate::{Error, SegmentInfo, SegmentReader, SegmentStore, SegmentWriter, blocking};

/// A file's time can lag the clock by a tick, or on some file systems by two seconds.
const LAG: Duration = Duration::from_secs(2);
const PAGE_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub(super) struct FolderSegments(pub PathBuf);

/// Runs a file operation, and adds the path to its error.
async fn on_file<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T, Error> {
    Ok(blocking(move || work(&path).at(&path)).await?)
}

#[async_trait]
impl SegmentStore for FolderSegments {
    fn place_of(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    async fn list(&self) -> Result<Vec<(String, SegmentInfo)>, Error> {
        on_file(self.place_of(""), list_files).await
    }

    async fn open(&self, name: &str) -> Result<Option<Box<dyn SegmentReader>>, Error> {
        let reader = on_file(self.place_of(name), |path| disk::unless_missing(FileReader::open(path))).await?;
        Ok(reader.map(|reader| Box::new(reader) as _))
    }

    async fn hold(&self, name: &str) -> Result<Box<dyn SegmentWriter>, Error> {
        let folder = self.0.clone();
        on_file(self.place_of(name), move |path| {
            let file = Arc::new(disk::lock(path)?);
            disk::sync_folder(&folder)?;
            Ok(Box::new(FileWriter {
                file,
                path: path.into(),
            }) as _)
        })
        .await
    }

    /// Some of Windows's file systems cannot replace a file that is open, so the lock there is on another file.
    #[cfg(windows)]
    async fn hold_replaceable(&self, name: &str) -> Result<Box<dyn SegmentWriter>, Error> {
        let lock = self.0.with_file_name("locks").join(name);
        on_file(self.place_of(name), move |path| {
            let _lock = disk::lock(&lock)?;
            disk::open_private(path)?;
            let path = path.into();
            Ok(Box::new(ClosedFileWriter { path, _lock }) as _)
        })
        .await
    }

    async fn is_held(&self, name: &str) -> Result<bool, Error> {
        on_file(self.place_of(name), |path| {
            Ok(
                disk::unless_missing(File::open(path))?
                    .is_some_and(|file| disk::locks::try_lock_shared(&file).is_err()),
            )
        })
        .await
    }

    async fn remove(&self, name: &str) -> Result<(), Error> {
        on_file(self.place_of(name), |path| fs::remove_file(path)).await
    }

    async fn replace(&self, name: &str, contents: Vec<u8>) -> Result<(), Error> {
        on_file(self.place_of(name), move |path| disk::replace(path, &contents[..])).await
    }

    async fn remove_start(&self, name: &str, bytes: u64) -> Result<(), Error> {
        on_file(self.place_of(name), move |path| {
            let FileReader { file, hole, .. } = FileReader::open(path)?;
            (&*file).seek(SeekFrom::Start(hole + bytes))?;
            match disk::replace(path, file) {
                Err(error) if disk::is_full(&error) => punch_hole(path, hole + bytes).map_err(|_| error),
                replaced => replaced,
            }
        })
        .await
    }
}

fn list_files(folder: &Path) -> io::Result<Vec<(String, SegmentInfo)>> {
    let mut files = Vec::new();
    for entry in disk::unless_missing(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        // On Windows, the folder's own entry for a file is out of date while the file is being written.
        if let Some(metadata) = disk::unless_missing(entry.path().symlink_metadata())? {
            let name = entry.file_name().to_string_lossy().into_owned();
            let written = (metadata.modified()? + LAG).try_into().unwrap_or(Timestamp::MAX);
            files.push((
                name,
                SegmentInfo {
                    size: metadata.len(),
                    written,
                },
            ));
        }
    }
    Ok(files)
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

/// Reads a file as if it began after the zeros that pruning on a full disk leaves at its start.
struct FileReader {
    file: Arc<File>,
    path: PathBuf,
    hole: u64,
    size: u64,
    offset: u64,
}

impl FileReader {
    fn open(path: &Path) -> io::Result<Self> {
        let mut reader = BufReader::with_capacity(512, File::open(path)?);
        let mut hole = 0;
        while let zeros @ 1.. = reader.fill_buf()?.iter().take_while(|byte| **byte == 0).count() {
            reader.consume(zeros);
            hole += zeros as u64;
        }
        let file = reader.into_inner();
        let size = file.metadata()?.len().saturating_sub(hole);
        Ok(Self {
            file: Arc::new(file),
            path: path.into(),
            hole,
            size,
            offset: 0,
        })
    }
}

#[async_trait]
impl SegmentReader for FileReader {
    fn size(&self) -> u64 {
        self.size
    }

    fn seek(&mut self, offset: u64) {
        self.offset = offset;
    }

    async fn read_page(&mut self) -> Result<Vec<u8>, Error> {
        self.read_at(self.offset, PAGE_BYTES).await
    }

    async fn read_at(&mut self, offset: u64, length: u64) -> Result<Vec<u8>, Error> {
        let file = self.file.clone();
        let start = self.hole + offset;
        let expected = self.size.saturating_sub(offset).min(length);
        let bytes = on_file(self.path.clone(), move |_| {
            let mut bytes = Vec::with_capacity(expected as usize);
            (&*file).seek(SeekFrom::Start(start))?;
            (&*file).take(length).read_to_end(&mut bytes)?;
            Ok(bytes)
        })
        .await?;
        self.offset = offset + bytes.len() as u64;
        Ok(bytes)
    }
}

/// Appends to a file. The file is locked, which tells readers that the writer is alive.
struct FileWriter {
    file: Arc<File>,
    path: PathBuf,
}

#[async_trait]
impl SegmentWriter for FileWriter {
    async fn append(&mut self, at: u64, bytes: Bytes, is_retry: bool) -> Result<bool, Error> {
        let file = self.file.clone();
        on_file(self.path.clone(), move |path| {
            // The length is asked for by path, since someone may have removed the file.
            match path.metadata().map(|metadata| metadata.len()) {
                Ok(length) if length == at => {}
                Ok(length) if length > at && is_retry => file.set_len(at)?,
                _ => return Ok(false),
            }
            (&*file).seek(SeekFrom::Start(at))?;
            (&*file).write_all(&bytes)?;
            file.sync_data()?;
            Ok(true)
        })
        .await
    }
}

/// Appends to a file that it keeps open only while it writes.
#[cfg(windows)]
struct ClosedFileWriter {
    path: PathBuf,
    _lock: File,
}

#[cfg(windows)]
#[async_trait]
impl SegmentWriter for ClosedFileWriter {
    async fn append(&mut self, at: u64, bytes: Bytes, is_retry: bool) -> Result<bool, Error> {
        let path = self.path.clone();
        let file = Arc::new(on_file(path.clone(), disk::open_private).await?);
        FileWriter { file, path }.append(at, bytes, is_retry).await
    }
}
