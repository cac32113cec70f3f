//! How Toolyard uses files: only their owner may read them, they survive a crash whole, and none is
//! opened in a way that would drop the locks of a SQLite database. Everything here blocks.

mod error;
mod files;
pub mod locks;
pub mod open_databases;
mod ownership;
mod stamp;
#[cfg(windows)]
mod windows;
mod writers;

pub use error::{AtPath, FileError};
pub use files::{
    entries, is_full, is_on_a_local_file_system, open_private, overwrite, read_text, real_path, remove_tree, replace,
    sync_folder, unless_missing,
};
pub use locks::lock;
pub use open_databases::{DatabaseInUse, SafeFile, read};
pub use ownership::{create_folder, inherit_owner, make_private};
pub use stamp::Stamp;
pub use writers::is_being_written;
