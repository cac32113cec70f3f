//! `backup.json`, which tells a backup from a home that has been in use all along.

use serde::{Deserialize, Serialize};
use toolyard_disk as disk;
use toolyard_disk::AtPath;
use toolyard_journal::clock;

use crate::error::Error;
use crate::home::Home;
use crate::storage::parse_versioned;

const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
pub(crate) struct BackupMarker {
    version: u32,
    pub made: String,
}

impl BackupMarker {
    pub fn now() -> Self {
        Self {
            version: VERSION,
            made: clock::now(),
        }
    }

    /// What says that this folder is a backup, if it is one. This blocks.
    pub fn read(home: &Home) -> Result<Option<Self>, Error> {
        let path = home.backup_marker();
        let Some(text) = disk::read_text(&path).at(&path)? else {
            return Ok(None);
        };
        let damaged = |error| Error::Damaged {
            path,
            problem: "is damaged, or from a newer release",
            source: Some(error),
        };
        parse_versioned(&text, VERSION).map(Some).map_err(damaged)
    }
}

/// What is wrong with using this folder as it is, if it is a backup, and the fix. This blocks.
pub(crate) fn restored_by_hand(home: &Home) -> Option<(String, String)> {
    let made = BackupMarker::read(home).ok()??.made;
    Some((
        format!("this home is a backup from {made}, so keys and grants that were revoked since then work again"),
        format!(
            "put a backup in place with `toolyard restore`, or check the keys and grants and delete {}",
            home.backup_marker().display()
        ),
    ))
}
