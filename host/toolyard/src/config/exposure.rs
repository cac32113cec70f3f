//! Which folders and databases may be granted.

use std::path::{Path, PathBuf};

use toolyard_disk::real_path;

/// Where `path` really is, unless granting it would expose something in `guarded`.
fn check_exposure(path: &Path, guarded: &[PathBuf]) -> Result<PathBuf, String> {
    let real = real_path(path);
    // Each guarded path counts both where it is named and where it leads, since a writer could swap a link and a reader
    // could follow it.
    let named = |path: &PathBuf| real_path(path.parent().unwrap_or(path)).join(path.file_name().unwrap_or_default());
    let mut places = guarded.iter().flat_map(|path| [named(path), real_path(path)]);
    match places.find(|place| place.starts_with(&real) || real.starts_with(place)) {
        Some(exposed) => Err(format!(
            "{} cannot be granted, because that would expose {}",
            path.display(),
            exposed.display()
        )),
        None => Ok(real),
    }
}

/// Elsewhere than on Windows, `C:\notes` would quietly be a name inside the home.
fn check_spelling(path: &Path) -> Result<(), String> {
    let has_drive = |part: &std::ffi::OsStr| match part.as_encoded_bytes() {
        [letter, b':'] | [letter, b':', b'\\', ..] => letter.is_ascii_alphabetic(),
        _ => false,
    };
    if cfg!(not(windows)) && path.iter().any(has_drive) && !path.exists() {
        return Err(format!("{} is a Windows path, and this is not Windows", path.display()));
    }
    Ok(())
}

/// Where `folder` really is, if it may be granted.
pub(crate) fn check_folder(folder: &Path, guarded: &[PathBuf]) -> Result<PathBuf, String> {
    check_spelling(folder)?;
    match folder.metadata() {
        Ok(metadata) if metadata.is_dir() => {
            check_exposure(folder, guarded).map_err(|problem| format!("the folder {problem}; choose a narrower one"))
        }
        Ok(_) => Err(format!(
            "{} cannot be granted, because it is not a folder",
            folder.display()
        )),
        Err(error) => Err(format!("the folder {} cannot be granted: {error}", folder.display())),
    }
}

/// Where the SQLite file really is, if it may be granted.
pub(crate) fn check_database(file: &Path, guarded: &[PathBuf]) -> Result<PathBuf, String> {
    check_spelling(file)?;
    check_exposure(file, guarded)
        .map_err(|problem| format!("the database {problem}; keep it elsewhere, or share another plugin's with `share`"))
}
