//! Reading a component's file.

use std::path::Path;

use toolyard_disk as disk;
use toolyard_disk::AtPath;

use crate::error::Error;

pub(crate) const MAX_COMPONENT_BYTES: u64 = 256 << 20;

/// Reads a component's file, unless it is past the limit on size. This blocks.
pub fn read_component(path: &Path) -> Result<Vec<u8>, Error> {
    let Some(metadata) = disk::unless_missing(path.metadata()).at(path)? else {
        return Err(Error::NoComponent(format!(
            "there is no such file as {}",
            path.display()
        )));
    };
    if !metadata.is_file() {
        return Err(Error::NoComponent(format!("{} is not a file", path.display())));
    }
    if metadata.len() > MAX_COMPONENT_BYTES {
        return Err(too_large());
    }
    Ok(disk::read(path).at(path)?)
}

pub(crate) fn too_large() -> Error {
    Error::NoComponent(format!(
        "it is larger than the limit of {} MiB",
        MAX_COMPONENT_BYTES >> 20
    ))
}
