//! Compiled code on disk. An entry is wasmtime's artifact followed by a CRC-32 of it.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use wasmtime::Engine;
use wasmtime::component::Component;

/// Past this, the entries unused for longest are deleted.
const MAX_BYTES: u64 = 1 << 30;
/// The CRC-32 of any data followed by its own CRC-32.
const CRC_RESIDUE: u32 = 0x2144_df1c;

pub(crate) struct Cache {
    folder: PathBuf,
    /// Stands for the engine's version and settings.
    engine_key: u64,
}

impl Cache {
    pub fn new(folder: PathBuf, engine: &Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self {
            folder,
            engine_key: hasher.finish(),
        }
    }

    fn path(&self, digest: &str) -> PathBuf {
        self.folder.join(format!(
            "{}-{:016x}.cwasm",
            digest.trim_start_matches("sha256:"),
            self.engine_key
        ))
    }

    pub fn get(&self, engine: &Engine, digest: &str) -> Option<Component> {
        let path = self.path(digest);
        let file = File::open(&path).ok()?;
        if checksum(&file).ok()? != CRC_RESIDUE {
            tracing::warn!("{} is damaged and will be rebuilt", path.display());
            return None;
        }
        _ = file.set_modified(SystemTime::now());
        // SAFETY: only `put` writes here, since no grant may expose the cache; it replaces entries
        // by renaming, never in place; and the checksum shows that this one is whole.
        unsafe { Component::deserialize_file(engine, &path) }.ok()
    }

    pub fn put(&self, digest: &str, artifact: &[u8]) -> io::Result<()> {
        toolyard_disk::create_folder(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        toolyard_disk::inherit_owner(file.path())?;
        file.write_all(artifact)?;
        file.write_all(&crc32fast::hash(artifact).to_le_bytes())?;
        file.persist(self.path(digest))?;
        evict(&self.folder)
    }
}

fn checksum(file: impl Read) -> io::Result<u32> {
    let mut reader = BufReader::with_capacity(64 << 10, file);
    let mut hasher = crc32fast::Hasher::new();
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(hasher.finalize())
}

fn evict(folder: &Path) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| {
        entry
            .metadata()
            .ok()
            .map(|metadata| (metadata.modified().ok(), metadata.len(), entry.path()))
    };
    let mut entries: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(describe).collect();
    entries.sort();
    let mut kept = 0;
    for (_, size, path) in entries.into_iter().rev() {
        kept += size;
        if kept > MAX_BYTES {
            _ = fs::remove_file(path);
        }
    }
    Ok(())
}
