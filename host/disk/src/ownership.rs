//! Who may use what the host makes. What root makes in another user's folder belongs to that user. Otherwise one `sudo toolyard …`
//! would leave files that the host's own user cannot read.

use std::path::Path;
use std::{fs, io};

/// Gives a file or folder that this process has just made to the owner of the folder that holds it.
#[cfg(unix)]
pub fn inherit_owner(path: &Path) -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;
    let Some(folder) = path.parent().filter(|_| rustix::process::geteuid().is_root()) else {
        return Ok(());
    };
    let folder = folder.join(".").metadata()?;
    let made = path.symlink_metadata()?;
    // A second link would mean that the folder's owner has put someone else's file in its place.
    if folder.uid() != 0 && made.uid() == 0 && (made.is_dir() || made.nlink() == 1) {
        // Root in a user namespace, or on a network file system, may not give files away.
        _ = std::os::unix::fs::lchown(path, Some(folder.uid()), Some(folder.gid()));
    }
    Ok(())
}

/// Does nothing, since an administrator's commands there run as the same user.
#[cfg(windows)]
pub fn inherit_owner(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Keeps other users from a file.
pub fn make_private(path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600));
    #[cfg(windows)]
    return crate::windows::access_list::make_private(path);
}

#[cfg(unix)]
fn create_one_folder(path: &Path) -> io::Result<()> {
    std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700).create(path)
}

#[cfg(windows)]
fn create_one_folder(path: &Path) -> io::Result<()> {
    fs::create_dir(path)?;
    make_private(path)
}

/// Makes a folder and those above it, for their owner alone.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.is_dir();
    let missing: Vec<&Path> = path.ancestors().take_while(is_missing).collect();
    for folder in missing.into_iter().rev() {
        match create_one_folder(folder) {
            Ok(()) => inherit_owner(folder)?,
            Err(_) if folder.is_dir() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
