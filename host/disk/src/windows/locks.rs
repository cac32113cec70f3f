//! Windows keeps every other handle from the bytes that are locked, and the standard library locks them all. These
//! functions lock one byte, far past the end of any file.

use std::fs::{File, TryLockError};
use std::io;
use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::Foundation::ERROR_LOCK_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx};
use windows_sys::Win32::System::IO::OVERLAPPED;

/// The upper half of the byte's offset.
const FAR_AWAY: u32 = 1 << 30;

fn lock_byte(file: &File, flags: u32) -> io::Result<()> {
    let mut place = OVERLAPPED::default();
    place.Anonymous.Anonymous.OffsetHigh = FAR_AWAY;
    // SAFETY: the handle is open and synchronous, so the call is done with `place` when it returns.
    match unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &mut place) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

fn try_lock_byte(file: &File, flags: u32) -> Result<(), TryLockError> {
    lock_byte(file, flags | LOCKFILE_FAIL_IMMEDIATELY).map_err(|error| {
        if error.raw_os_error() == Some(ERROR_LOCK_VIOLATION.cast_signed()) {
            TryLockError::WouldBlock
        } else {
            TryLockError::Error(error)
        }
    })
}

pub fn lock(file: &File) -> io::Result<()> {
    lock_byte(file, LOCKFILE_EXCLUSIVE_LOCK)
}

pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    try_lock_byte(file, LOCKFILE_EXCLUSIVE_LOCK)
}

pub fn try_lock_shared(file: &File) -> Result<(), TryLockError> {
    try_lock_byte(file, 0)
}
