//! Keeping what is stored, and what is read back, within the size that a result may have.

use std::cell::Cell;

use serde::Serialize;

use crate::{Error, Result, ToolOutput};

/// What a page adds to its rows: a cursor, a count or a note.
const AROUND_ROWS: usize = 256;

/// The plugin's limits that bear on rows, in bytes.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[non_exhaustive]
pub struct Limits {
    /// A call's result.
    pub result: u64,
    /// One value or row.
    pub sql_value: u64,
}

/// The plugin's limits that bear on rows. An instance keeps the limits that it started with.
pub fn limits() -> Result<Limits> {
    thread_local!(static KNOWN: Cell<Option<Limits>> = const { Cell::new(None) });
    if let Some(limits) = KNOWN.get() {
        return Ok(limits);
    }
    let limits = super::database()?.limits;
    KNOWN.set(Some(limits));
    Ok(limits)
}

/// How many bytes of a result its rows may take.
pub fn room() -> Result<usize> {
    Ok(usize::try_from(limits()?.result)
        .unwrap_or(usize::MAX)
        .saturating_sub(AROUND_ROWS))
}

/// Passes on a value that a tool could return, by itself or on a page, and refuses any other with
/// `TOO_LARGE`. Call it inside the [`transaction`](super::transaction) that stores the value.
pub fn returnable<T: Serialize>(value: T) -> Result<T> {
    let size = ToolOutput::size_of(&value)?;
    let room = room()?;
    if size > room {
        return Err(Error::new(
            "TOO_LARGE",
            format!(
                "nothing was stored: reading it back would take {size} bytes, and a result has room for {room}; send less, or raise the plugin's `limits.result` in toolyard.toml"
            ),
        ));
    }
    Ok(value)
}

/// The start of a list.
#[derive(Debug)]
pub struct Page<T> {
    /// At least one, unless the list is empty.
    pub rows: Vec<T>,
    /// Whether the list goes on.
    pub has_more: bool,
}

/// Up to `most` rows, and fewer if they are too large for one result. `select` returns as many of
/// the first rows as it is asked for, and `size_of` says how many bytes of the result one takes.
pub fn page<T>(
    most: usize,
    mut select: impl FnMut(i64) -> Result<Vec<T>>,
    size_of: impl Fn(&T) -> Result<usize>,
) -> Result<Page<T>> {
    // The extra row tells whether there are more.
    let mut asked = most + 1;
    let mut rows = loop {
        match select(asked as i64) {
            Err(error) if error.code() == "TRANSFER_LIMIT" && asked > 1 => asked /= 2,
            rows => break rows?,
        }
    };
    let mut left = room()?;
    let mut kept = 0;
    for row in rows.iter().take(most) {
        let Some(rest) = left.checked_sub(size_of(row)?) else {
            break;
        };
        left = rest;
        kept += 1;
    }
    let kept = kept.max(1);
    let has_more = rows.len() > kept || rows.len() == asked;
    rows.truncate(kept);
    Ok(Page { rows, has_more })
}
