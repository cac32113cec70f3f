//! A file is a row of `journal_files`, and each append a row of `journal_chunks` that says where it starts.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use tokio_postgres::Row;
use toolyard_net::postgres::PATIENCE;

use super::connection::{Database, PooledConnection};
use crate::{Error, SegmentInfo, SegmentReader, SegmentStore, SegmentWriter};

/// Pruning takes chunks from the front, so a file's first byte is that of its first chunk.
const EXTENTS: &str = "
    SELECT name, coalesce(first.start, 0), coalesce(last.start + last.size, 0), coalesce(last.written, now()) FROM journal_files
    LEFT JOIN LATERAL (SELECT start FROM journal_chunks WHERE file = name ORDER BY start LIMIT 1) AS first ON true
    LEFT JOIN LATERAL (SELECT start, length(bytes) AS size, written FROM journal_chunks WHERE file = name ORDER BY start DESC LIMIT 1) AS last ON true";
const APPEND: &str = "
    INSERT INTO journal_chunks SELECT name, $2::bigint, $3, $4 FROM journal_files WHERE name = $1
    AND $2 = coalesce((SELECT start + length(bytes) FROM journal_chunks WHERE file = $1 ORDER BY start DESC LIMIT 1), 0)
    ON CONFLICT DO NOTHING RETURNING true";
/// Selects about 256 KiB: from the chunk that holds byte $2 if $3 is true, and otherwise from the next chunk.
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

/// A connection for statements that may touch a whole file.
async fn bulk_connection(database: &Database) -> Result<PooledConnection, Error> {
    let mut connection = database.check_out().await?;
    connection.time_limit = BULK_TIME;
    Ok(connection)
}

/// Reads a row of [`EXTENTS`].
fn info_of(row: &Row) -> SegmentInfo {
    SegmentInfo {
        size: (row.get::<_, i64>(2) - row.get::<_, i64>(1)) as u64,
        written: row.get::<_, SystemTime>(3).try_into().unwrap_or(Timestamp::MAX),
    }
}

#[async_trait]
impl SegmentStore for Arc<Database> {
    fn place_of(&self, name: &str) -> PathBuf {
        Path::new("cluster:journal").join(name)
    }

    async fn list(&self) -> Result<Vec<(String, SegmentInfo)>, Error> {
        let rows = self.check_out().await?.query(EXTENTS, &[]).await?;
        Ok(rows.iter().map(|row| (row.get(0), info_of(row))).collect())
    }

    async fn open(&self, name: &str) -> Result<Option<Box<dyn SegmentReader>>, Error> {
        let rows = self
            .check_out()
            .await?
            .query(&format!("{EXTENTS} WHERE name = $1"), &[&name])
            .await?;
        let Some(row) = rows.first() else { return Ok(None) };
        let first = row.get(1);
        Ok(Some(Box::new(ChunkReader {
            database: self.clone(),
            name: name.into(),
            first,
            size: info_of(row).size,
            next: NextChunk::Holding(first),
        })))
    }

    async fn hold(&self, name: &str) -> Result<Box<dyn SegmentWriter>, Error> {
        let mut connection = self.check_out().await?;
        connection.lock_without_lease(name).await?;
        connection
            .query("INSERT INTO journal_files VALUES ($1) ON CONFLICT DO NOTHING", &[&name])
            .await?;
        Ok(Box::new(ChunkWriter {
            database: self.clone(),
            name: name.into(),
            connection: Some(connection),
            has_lock: true,
        }))
    }

    async fn is_held(&self, name: &str) -> Result<bool, Error> {
        self.check_out().await?.is_locked(name).await
    }

    async fn remove(&self, name: &str) -> Result<(), Error> {
        bulk_connection(self)
            .await?
            .query("DELETE FROM journal_files WHERE name = $1", &[&name])
            .await
            .map(drop)
    }

    async fn replace(&self, name: &str, contents: Vec<u8>) -> Result<(), Error> {
        let mut connection = bulk_connection(self).await?;
        connection.begin("journal replacement").await?;
        connection
            .query("DELETE FROM journal_chunks WHERE file = $1", &[&name])
            .await?;
        connection
            .query(APPEND, &[&name, &0_i64, &SystemTime::now(), &contents])
            .await?;
        connection.commit().await
    }

    async fn remove_start(&self, name: &str, bytes: u64) -> Result<(), Error> {
        bulk_connection(self)
            .await?
            .query(REMOVE_START, &[&name, &(bytes as i64)])
            .await
            .map(drop)
    }
}

struct ChunkWriter {
    database: Arc<Database>,
    name: String,
    connection: Option<PooledConnection>,
    /// Whether that connection holds the file's lock, which tells others that the file is still being written.
    has_lock: bool,
}

impl ChunkWriter {
    async fn take_connection(&mut self) -> Result<PooledConnection, Error> {
        let kept = self.connection.take_if(PooledConnection::is_connected);
        let mut connection = match kept {
            Some(connection) => connection,
            None => {
                self.connection = None;
                self.has_lock = false;
                self.database.check_out().await?
            }
        };
        // The server may not yet have noticed that the connection which held the lock is gone.
        if !self.has_lock {
            self.has_lock = connection.try_lock(&self.name).await?;
        }
        Ok(connection)
    }
}

#[async_trait]
impl SegmentWriter for ChunkWriter {
    async fn append(&mut self, at: u64, bytes: Bytes, _: bool) -> Result<bool, Error> {
        let mut connection = self.take_connection().await?;
        connection.time_limit = PATIENCE + Duration::from_secs(bytes.len() as u64 >> 20);
        let at = at as i64;
        let bytes = &bytes[..];
        // A try whose answer was lost may have been committed. It had the same bytes.
        let is_there = "SELECT bytes = $3 FROM journal_chunks WHERE file = $1 AND start = $2";
        let is_stored = connection
            .is_true(APPEND, &[&self.name, &at, &SystemTime::now(), &bytes])
            .await?
            || connection.is_true(is_there, &[&self.name, &at, &bytes]).await?;
        self.connection = Some(connection);
        Ok(is_stored)
    }
}

/// Reads chunk after chunk, so that one which was removed or edited reads as it would in a file.
struct ChunkReader {
    database: Arc<Database>,
    name: String,
    /// Where the first chunk starts.
    first: i64,
    size: u64,
    next: NextChunk,
}

#[derive(Clone, Copy)]
enum NextChunk {
    /// The chunk that holds this byte.
    Holding(i64),
    /// The first chunk that starts at this byte or later.
    From(i64),
}

#[async_trait]
impl SegmentReader for ChunkReader {
    fn size(&self) -> u64 {
        self.size
    }

    fn seek(&mut self, offset: u64) {
        self.next = NextChunk::Holding(self.first + offset as i64);
    }

    async fn read_page(&mut self) -> Result<Vec<u8>, Error> {
        loop {
            let (at, is_inside) = match self.next {
                NextChunk::Holding(at) => (at, true),
                NextChunk::From(at) => (at, false),
            };
            let rows = self
                .database
                .check_out()
                .await?
                .query(PAGE, &[&self.name, &at, &is_inside])
                .await?;
            let Some((first, last)) = rows.first().zip(rows.last()) else {
                return Ok(Vec::new());
            };
            self.next = NextChunk::From(last.get::<_, i64>(0) + 1);
            let mut page = rows.iter().map(|row| row.get(1)).collect::<Vec<&[u8]>>().concat();
            let already_read = (at - first.get::<_, i64>(0)).max(0) as usize;
            if already_read < page.len() {
                page.drain(..already_read);
                return Ok(page);
            }
        }
    }
}
