//! How Toolyard uses files: only their owner may read them, they survive a crash whole, and none is
//! opened in a way that would drop the locks of a SQLite database. Everything here blocks.

mod error;
mod files;
pub mod open_databases;
mod ownership;
mod stamp;

pub use error::{AtPath, FileError};
pub use files::{
    entries, is_full, lock, open_append, overwrite, read_text, real_path, remove_tree, replace, sync_folder,
    unless_missing,
};
pub use open_databases::{DatabaseInUse, SafeFile, read};
pub use ownership::{create_folder, inherit_owner};
pub use stamp::Stamp;
