//! The table in which recordings are kept.

use std::collections::BTreeMap;

use jiff::Timestamp;
use toolyard_store::Store;
use toolyard_store::records::{Records, Value};

use crate::{Entry, Error, Recorded, Recording};

pub(crate) const TABLE: &str = "recordings";
/// What a row takes beyond its text.
const ROW_BYTES: usize = 256;

/// A recording on its way to the store.
pub(crate) struct Queued {
    pub request_id: String,
    pub part: &'static str,
    pub caller: String,
    pub at: Timestamp,
    pub recording: Recording,
}

impl Queued {
    pub fn bytes(&self) -> usize {
        self.recording.text.len() + ROW_BYTES
    }
}

/// How the table names a caller. PostgreSQL refuses text with a zero byte.
pub(crate) fn owner(caller: Option<&str>) -> String {
    caller.unwrap_or_default().replace('\0', "?")
}

async fn add_to_total(records: &mut dyn Records, caller: &str, bytes: i64) -> Result<(), Error> {
    let add = "INSERT INTO recording_totals VALUES (?1, ?2)
               ON CONFLICT (caller) DO UPDATE SET bytes = recording_totals.bytes + ?2";
    records.query(add, vec![caller.into(), bytes.into()]).await?;
    if bytes < 0 {
        let forget = "DELETE FROM recording_totals WHERE caller = ?1 AND bytes <= 0";
        records.query(forget, vec![caller.into()]).await?;
    }
    Ok(())
}

/// Deletes some of a caller's oldest recordings, and stops early once `enough` bytes are free. Says how many went.
pub(crate) async fn delete_oldest(
    records: &mut dyn Records,
    caller: &str,
    before: i64,
    enough: i64,
) -> Result<u64, Error> {
    let find = "SELECT request, part, bytes FROM recordings WHERE caller = ?1 AND at < ?2 ORDER BY at LIMIT 500";
    let mut doomed: Vec<Vec<Value>> = Vec::new();
    let mut freed = 0;
    for row in records.query(find, vec![caller.into(), before.into()]).await? {
        if freed >= enough {
            break;
        }
        freed += row.integer(2)?;
        doomed.push(vec![row.text(0)?.into(), row.text(1)?.into()]);
    }
    let count = doomed.len() as u64;
    if count > 0 {
        let delete = "DELETE FROM recordings WHERE request = ?1 AND part = ?2";
        records.query_each(delete, doomed).await?;
        add_to_total(records, caller, -freed).await?;
    }
    Ok(count)
}

/// Stores recordings. Past `limit` bytes, the caller who has the most loses their oldest, so that one cannot push out another's.
pub(crate) async fn store(store: &dyn Store, queued: &[Queued], limit: u64) -> Result<(), Error> {
    let mut records = store.edit_records(TABLE).await?;
    let mut added = BTreeMap::<&str, i64>::new();
    for one in queued {
        let insert =
            "INSERT INTO recordings VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO NOTHING RETURNING bytes";
        let row = vec![
            one.request_id.as_str().into(),
            one.part.into(),
            one.caller.as_str().into(),
            one.at.as_millisecond().into(),
            (one.bytes() as i64).into(),
            one.recording.salt.as_str().into(),
            one.recording.text.as_str().into(),
        ];
        // A commit whose answer was lost is tried again, and must not count twice.
        if let Some(inserted) = records.query(insert, row).await?.first() {
            *added.entry(&one.caller).or_default() += inserted.integer(0)?;
        }
    }
    for (caller, bytes) in added {
        add_to_total(&mut *records, caller, bytes).await?;
    }
    let largest = "SELECT caller, CAST((SELECT SUM(bytes) FROM recording_totals) AS bigint) FROM recording_totals
                   ORDER BY bytes DESC LIMIT 1";
    while let Some(row) = records.query(largest, Vec::new()).await?.first() {
        let excess = row.integer(1)?.saturating_sub_unsigned(limit);
        if excess <= 0 || delete_oldest(&mut *records, row.text(0)?, i64::MAX, excess).await? == 0 {
            break;
        }
    }
    Ok(records.commit().await?)
}

/// Each part that an entry says was recorded, by its name.
pub(crate) async fn read(records: &mut dyn Records, entry: &Entry) -> Result<BTreeMap<String, Recorded>, Error> {
    let mut parts: BTreeMap<_, _> = entry
        .recorded
        .keys()
        .map(|part| (part.clone(), Recorded::Gone))
        .collect();
    let find = "SELECT part, salt, body FROM recordings WHERE request = ?1";
    for row in records.query(find, vec![entry.request_id().into()]).await? {
        let name = row.text(0)?;
        let recording = Recording {
            salt: row.text(1)?.into(),
            text: row.text(2)?.into(),
        };
        if let Some(part) = parts.get_mut(name) {
            let is_genuine = recording.has_hash(entry.recorded.get(name));
            *part = if is_genuine {
                Recorded::Kept(recording)
            } else {
                Recorded::Altered
            };
        }
    }
    Ok(parts)
}
