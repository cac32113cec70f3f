//! Reading and erasing what was recorded of calls.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::recording_table::{TABLE, delete_oldest, owner, read};
use crate::{Entry, Error, Journal, Recorded, Writer, clock};

impl Journal {
    /// What was recorded of a call, by the name of each part: `arguments`, `result` or `error`.
    pub async fn recorded(&self, entry: &Entry) -> Result<BTreeMap<String, Recorded>, Error> {
        if entry.recorded.is_empty() {
            return Ok(BTreeMap::new());
        }
        read(&mut *self.store.read_records().await?, entry).await
    }

    /// Erases the recordings that are older than `before` and of this `caller`, and says how many there were.
    /// The entries stay, and still verify.
    pub async fn erase(&self, before: Option<Timestamp>, caller: Option<&str>) -> Result<u64, Error> {
        let mut records = match self.store.read_records().await {
            Err(toolyard_store::Error::NoSqlite) => return Ok(0),
            records => records?,
        };
        let owners = records.query("SELECT caller FROM recording_totals", Vec::new()).await?;
        drop(records);
        let limit = before.map_or(i64::MAX, |before| before.as_millisecond());
        let mut count = 0;
        for row in owners {
            let known = row.text(0)?;
            if caller.is_some() && owner(caller) != known {
                continue;
            }
            // Each round is a transaction of its own, so that calls do not wait for all of them.
            loop {
                let mut records = self.store.edit_records(TABLE).await?;
                let deleted = delete_oldest(&mut *records, known, limit, i64::MAX).await?;
                records.commit().await?;
                count += deleted;
                if deleted == 0 {
                    break;
                }
            }
        }
        if count > 0 {
            let writer = Writer::start(self.clone())?;
            writer.append("recordings_erased", |entry| {
                entry.value("before", &before.map(clock::format)).value("user", &caller);
                entry.value("count", &count).optional("by", self.author.as_deref());
            });
            let written = writer.sync().await;
            writer.close().await;
            written?;
        }
        Ok(count)
    }
}
