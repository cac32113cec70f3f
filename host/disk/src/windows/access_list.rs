//! Who may use a private file: this user, the system and the administrators. What a folder allows is not inherited,
//! since outside a user's profile that is usually everyone.

use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetTokenInformation, PROTECTED_DACL_SECURITY_INFORMATION, SetFileSecurityW, TOKEN_QUERY,
    TOKEN_USER, TokenUser,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

fn wide(text: impl AsRef<std::ffi::OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// The security id of the user that this process runs as, such as `S-1-5-21-…`.
fn own_user() -> io::Result<String> {
    let mut token = null_mut();
    // SAFETY: the process's own handle is always valid, and `token` is there to be written.
    check(unsafe { OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token) })?;
    // SAFETY: the handle has just been opened, and nothing else owns it.
    let token = unsafe { OwnedHandle::from_raw_handle(token) };

    // This is aligned for a `TOKEN_USER`, and has room for the longest id after it.
    let mut buffer = [0_u64; 32];
    let mut length = size_of_val(&buffer) as u32;
    // SAFETY: the buffer has the length that is passed with it.
    check(unsafe {
        GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            buffer.as_mut_ptr().cast(),
            length,
            &mut length,
        )
    })?;

    let mut text = null_mut();
    // SAFETY: the buffer now starts with a `TOKEN_USER`, whose id lies in the same buffer.
    check(unsafe { ConvertSidToStringSidW((*buffer.as_ptr().cast::<TOKEN_USER>()).User.Sid, &mut text) })?;
    // SAFETY: `text` ends in a zero, is read no further, and is ours to free.
    unsafe {
        let units: Vec<u16> = (0..)
            .map(|index| *text.add(index))
            .take_while(|unit| *unit != 0)
            .collect();
        LocalFree(text.cast());
        Ok(String::from_utf16_lossy(&units))
    }
}

pub fn make_private(path: &Path) -> io::Result<()> {
    // `P` turns inheritance from above off, and `OICI` passes an entry on to what is made in a folder.
    let entries = ["SY", "BA", &own_user()?].map(|who| format!("(A;OICI;FA;;;{who})"));
    let list = wide(format!("D:P{}", entries.concat()));
    // Only a path in this form may be longer than 260 characters.
    let path = wide(path.canonicalize()?);
    let mut descriptor = null_mut();
    // SAFETY: `list` ends in a zero, and `descriptor` is there to be written.
    check(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(
            list.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor,
            null_mut(),
        )
    })?;
    let parts = DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION;
    // SAFETY: `path` ends in a zero, and the descriptor is valid until it is freed below.
    let set = check(unsafe { SetFileSecurityW(path.as_ptr(), parts, descriptor) });
    // SAFETY: the descriptor is ours to free, and is not used again.
    unsafe { LocalFree(descriptor) };
    set
}
