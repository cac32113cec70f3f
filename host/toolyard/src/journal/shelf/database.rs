//! A file is a row of `journal_files`, and each append a row of `journal_chunks` that says where it starts.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;
use toolyard_sandbox::postgres::PATIENCE;

use super::{Hold, Reader, Shelf, Stored};
use crate::Error;
use crate::cluster::{Cluster, Session};

/// Pruning takes chunks from the front, so a file's first byte is that of its first chunk.
const EXTENTS: &str = "
    SELECT name, coalesce(first.start, 0), coalesce(last.start + last.size, 0), coalesce(last.written, now()) FROM journal_files
    LEFT JOIN LATERAL (SELECT start FROM journal_chunks WHERE file = name ORDER BY start LIMIT 1) AS first ON true
    LEFT JOIN LATERAL (SELECT start, length(bytes) AS size, written FROM journal_chunks WHERE file = name ORDER BY start DESC LIMIT 1) AS last ON true";
const APPEND: &str = "
    INSERT INTO journal_chunks SELECT name, $2::bigint, $3, $4 FROM journal_files WHERE name = $1
    AND $2 = coalesce((SELECT start + length(bytes) FROM journal_chunks WHERE file = $1 ORDER BY start DESC LIMIT 1), 0)
    ON CONFLICT DO NOTHING RETURNING true";
/// A quarter of a megabyte or so: from the chunk that holds byte $2 if $3, and otherwise from the next to start.
const PAGE: &str = "
    WITH first AS (SELECT CASE WHEN $3 THEN (SELECT max(start) FROM journal_chunks WHERE file = $1 AND start <= $2)
                               ELSE (SELECT min(start) FROM journal_chunks WHERE file = $1 AND start >= $2) END AS start)
    SELECT start, bytes FROM journal_chunks WHERE file = $1 AND start >= (SELECT start FROM first)
    AND start < (SELECT start + 262144 FROM first) ORDER BY start";
const REMOVE_START: &str = "
    WITH cut AS (SELECT min(start) + $2 AS at FROM journal_chunks WHERE file = $1),
         whole AS (DELETE FROM journal_chunks USING cut WHERE file = $1 AND start + length(bytes) <= at)
    UPDATE journal_chunks SET bytes = substr(bytes, (at - start)::int + 1), start = at FROM cut
    WHERE file = $1 AND start < at AND start + length(bytes) > at";
const BULK_TIME: Duration = Duration::from_secs(30);

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

fn in_bulk(cluster: &Arc<Cluster>, sql: &str, params: &[&(dyn ToSql + Sync)]) -> io::Result<Vec<Row>> {
    let mut session = cluster.session()?;
    session.patience = BULK_TIME;
    Ok(session.query(sql, params)?)
}

impl Shelf for Arc<Cluster> {
    fn list(&self) -> io::Result<Vec<(String, Stored)>> {
        let stored = |row: &Row| Stored {
            size: (row.get::<_, i64>(2) - row.get::<_, i64>(1)) as u64,
            written: row.get::<_, SystemTime>(3).try_into().unwrap_or(Timestamp::MAX),
        };
        Ok(self.session()?.query(EXTENTS, &[])?.iter().map(|row| (row.get(0), stored(row))).collect())
    }

    fn open(&self, name: &str) -> io::Result<Option<Box<dyn Reader>>> {
        let found = self.session()?.query(&format!("{EXTENTS} WHERE name = $1"), &[&name])?;
        Ok(found.first().map(|row| {
            let (first, end) = (row.get(1), row.get(2));
            Box::new(Chunks {
                cluster: self.clone(),
                name: name.into(),
                first,
                end,
                next: Next::Holding(first),
                page: Default::default(),
            }) as _
        }))
    }

    fn hold(&self, name: &str) -> io::Result<Box<dyn Hold>> {
        let session = self.session()?;
        session.lock(name)?;
        session.query("INSERT INTO journal_files VALUES ($1) ON CONFLICT DO NOTHING", &[&name])?;
        Ok(Box::new(Held { cluster: self.clone(), name: name.into(), session: Some(session) }))
    }

    fn is_held(&self, name: &str) -> io::Result<bool> {
        Ok(self.session()?.is_locked(name)?)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        in_bulk(self, "DELETE FROM journal_files WHERE name = $1", &[&name]).map(drop)
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut session = self.session()?;
        session.patience = BULK_TIME;
        let replaced = session.transaction("journal replacement", || {
            session.query("DELETE FROM journal_chunks WHERE file = $1", &[&name])?;
            session.query(APPEND, &[&name, &0_i64, &SystemTime::now(), &bytes])
        });
        Ok(replaced.map(drop)?)
    }

    fn remove_start(&self, name: &str, bytes: u64) -> io::Result<()> {
        in_bulk(self, REMOVE_START, &[&name, &(bytes as i64)]).map(drop)
    }
}

struct Held {
    cluster: Arc<Cluster>,
    name: String,
    /// Has the file's lock, unless the database has been away.
    session: Option<Session>,
}

impl Hold for Held {
    fn append(&mut self, at: u64, bytes: &[u8], _: bool) -> io::Result<bool> {
        let mut session = match self.session.take().filter(Session::is_connected) {
            Some(session) => session,
            None => self.cluster.session().and_then(|session| session.try_lock(&self.name).map(|_| session))?,
        };
        session.patience = PATIENCE + Duration::from_secs(bytes.len() as u64 >> 20);
        // A try whose answer was lost may have been committed. It had the same bytes.
        let is_there = "SELECT bytes = $3 FROM journal_chunks WHERE file = $1 AND start = $2";
        let is_stored = session.is_true(APPEND, &[&self.name, &(at as i64), &SystemTime::now(), &bytes])?
            || session.is_true(is_there, &[&self.name, &(at as i64), &bytes])?;
        self.session = Some(session);
        Ok(is_stored)
    }
}

/// Reads chunk after chunk, so that one which was removed or edited reads as it would in a file.
struct Chunks {
    cluster: Arc<Cluster>,
    name: String,
    first: i64,
    end: i64,
    next: Next,
    page: io::Cursor<Vec<u8>>,
}

#[derive(Clone, Copy)]
enum Next {
    Holding(i64),
    From(i64),
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.page.position() >= self.page.get_ref().len() as u64 {
            let (Next::Holding(at) | Next::From(at), is_inside) = (self.next, matches!(self.next, Next::Holding(_)));
            let rows = self.cluster.session()?.query(PAGE, &[&self.name, &at, &is_inside])?;
            let Some((first, last)) = rows.first().zip(rows.last()) else { return Ok(0) };
            self.page = io::Cursor::new(rows.iter().map(|row| row.get(1)).collect::<Vec<&[u8]>>().concat());
            self.page.set_position((at - first.get::<_, i64>(0)).max(0) as u64);
            self.next = Next::From(last.get::<_, i64>(0) + 1);
        }
        self.page.read(buffer)
    }
}

impl Seek for Chunks {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(offset) => self.first + offset as i64,
            SeekFrom::End(offset) => self.end + offset,
            SeekFrom::Current(_) => return Err(io::ErrorKind::Unsupported.into()),
        };
        (self.next, self.page) = (Next::Holding(at), Default::default());
        Ok((at - self.first) as u64)
    }
}
