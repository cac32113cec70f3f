//! What the standard library does not offer on Windows.

pub mod access_list;
pub mod locks;

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

const PATIENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(10);

/// Renames a file over another. While a reader or a virus scanner has either open that may be denied, so this waits.
pub fn rename_over(from: &Path, to: &Path) -> io::Result<()> {
    const ERROR_SHARING_VIOLATION: i32 = windows_sys::Win32::Foundation::ERROR_SHARING_VIOLATION.cast_signed();
    let is_in_use = |error: &io::Error| {
        error.kind() == io::ErrorKind::PermissionDenied || error.raw_os_error() == Some(ERROR_SHARING_VIOLATION)
    };
    let started = Instant::now();
    loop {
        match fs::rename(from, to) {
            Err(error) if is_in_use(&error) && started.elapsed() < PATIENCE => std::thread::sleep(PAUSE),
            renamed => return renamed,
        }
    }
}
