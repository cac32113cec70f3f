//! Telling whether a program is in the middle of writing a file.

use std::path::Path;

/// Whether any program has this file open for writing. Only Linux can say, and only of the user's own files.
#[cfg(target_os = "linux")]
pub fn is_being_written(path: &Path) -> Option<bool> {
    use std::os::fd::AsRawFd;
    /// The crate `libc` lacks this for glibc.
    const F_SETSIG: libc::c_int = 10;

    let file = crate::SafeFile::open(path).ok()?;
    // SAFETY: the descriptor is open, and these commands take only numbers.
    let control = |command, value: libc::c_int| unsafe { libc::fcntl(file.file().as_raw_fd(), command, value) } == 0;
    // A program that opens the file during the lease sends this process a signal. The usual one would end it.
    if !control(F_SETSIG, libc::SIGURG) {
        return None;
    }
    // The kernel refuses a lease for reading while anyone has the file open for writing.
    if control(libc::F_SETLEASE, libc::F_RDLCK) {
        control(libc::F_SETLEASE, libc::F_UNLCK);
        return Some(false);
    }
    let is_refused = std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN);
    // NFS and SMB refuse every lease that their server has not given, so there a refusal says nothing.
    (is_refused && crate::is_on_a_local_file_system(file.file())).then_some(true)
}

/// Whether any program has this file open for writing. Only Linux can say, and only of the user's own files.
#[cfg(not(target_os = "linux"))]
pub fn is_being_written(_: &Path) -> Option<bool> {
    None
}
