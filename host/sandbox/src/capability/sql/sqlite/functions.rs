//! Stand-ins for the SQL functions whose time is the product of their arguments' sizes.
//!
//! SQLite cannot interrupt a function, so one call could keep a core and the write lock for hours.
//! `instr` and `replace` search text in linear time here. All else is SQLite's own function, run on a
//! connection that has no stand-ins, once the arguments are known to be small enough.

use std::sync::Arc;

use memchr::memmem;
use parking_lot::Mutex;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::limits::Limit;
use rusqlite::types::{Assign, ToSql, ValueRef};
use rusqlite::{Connection, Error, Result, ffi};

/// The greatest product of two arguments' sizes, which takes a few seconds at worst.
const MAX_WORK: u64 = 2_000_000_000;
/// A JSON object's members are compared, and each takes several bytes.
const MAX_JSON_WORK: u64 = 50 * MAX_WORK;
/// `LIKE` and `GLOB` keep SQLite's own functions up to this length of pattern, since only those can use an index.
const SHORT_PATTERN_BYTES: i32 = 128;
const JSON_SUBTYPE: u32 = b'J' as u32;

/// A value that need not be valid UTF-8, as SQLite's text need not be.
enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    Text(Vec<u8>),
    Blob(Vec<u8>),
}

impl From<ValueRef<'_>> for Cell {
    fn from(value: ValueRef) -> Self {
        match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(integer) => Self::Integer(integer),
            ValueRef::Real(real) => Self::Real(real),
            ValueRef::Text(text) => Self::Text(text.into()),
            ValueRef::Blob(bytes) => Self::Blob(bytes.into()),
        }
    }
}

impl ToSql for Cell {
    fn to_sql(&self, target: Assign) -> Result<()> {
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Integer(integer) => ValueRef::Integer(*integer),
            Self::Real(real) => ValueRef::Real(*real),
            Self::Text(text) => ValueRef::Text(text),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(target)
    }
}

/// Runs SQLite's own functions. Its connection is opened at first use.
#[derive(Clone)]
struct Originals {
    connection: Arc<Mutex<Option<Connection>>>,
    largest_value: i32,
}

impl Originals {
    fn new(largest_value: i32) -> Self {
        Self {
            connection: Arc::default(),
            largest_value,
        }
    }

    fn call(&self, name: &str, arguments: &Context, max_work: u64) -> Result<Cell> {
        let size = |index| {
            arguments
                .get_raw(index)
                .as_bytes()
                .map_or(1, |bytes| bytes.len() as u64)
        };
        if size(0) * size(1) > max_work {
            let problem = format!(
                "{name}() of {} and {} bytes would take too much work; give it shorter values",
                size(0),
                size(1)
            );
            return Err(Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_ERROR), Some(problem)));
        }
        let mut connection = self.connection.lock();
        let connection = match &mut *connection {
            Some(connection) => connection,
            unopened => unopened.insert(Connection::open_in_memory()?),
        };
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, self.largest_value)?;
        let parameters = &"?,?,?"[..2 * arguments.len() - 1];
        let mut statement = connection.prepare_cached(&format!("SELECT {name}({parameters})"))?;
        for index in 0..arguments.len() {
            statement.raw_bind_parameter(index + 1, arguments.get_raw(index))?;
        }
        let mut rows = statement.raw_query();
        Ok(rows.next()?.ok_or(Error::QueryReturnedNoRows)?.get_ref(0)?.into())
    }

    fn stand_in(&self, sqlite: &Connection, name: &'static str, arguments: i32, max_work: u64) -> Result<()> {
        let originals = self.clone();
        sqlite.create_scalar_function(name, arguments, flags(), move |call| {
            originals.call(name, call, max_work)
        })
    }
}

/// With these, a function may be used in indexes, views and triggers, as SQLite's own can.
pub(super) fn flags() -> FunctionFlags {
    FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS
}

pub(super) fn install(sqlite: &Connection, largest_value: i32) -> Result<()> {
    let originals = Originals::new(largest_value);
    for name in ["trim", "ltrim", "rtrim", "unhex"] {
        originals.stand_in(sqlite, name, 2, MAX_WORK)?;
    }
    originals.stand_in(sqlite, "jsonb_patch", 2, MAX_JSON_WORK)?;
    let shared = originals.clone();
    sqlite.create_scalar_function(
        "json_patch",
        2,
        flags() | FunctionFlags::SQLITE_RESULT_SUBTYPE,
        move |call| Ok((shared.call("json_patch", call, MAX_JSON_WORK)?, Some(JSON_SUBTYPE))),
    )?;
    let shared = originals.clone();
    sqlite.create_scalar_function("instr", 2, flags(), move |call| instr(call, &shared))?;
    sqlite.create_scalar_function("replace", 3, flags(), move |call| replace(call, &originals))?;
    sqlite
        .set_limit(Limit::SQLITE_LIMIT_LIKE_PATTERN_LENGTH, SHORT_PATTERN_BYTES)
        .map(drop)
}

/// Whether a statement failed for a pattern that needs [`allow_long_patterns`]. SQLite has no code for this.
pub(super) fn is_long_pattern(error: &Error) -> bool {
    matches!(error, Error::SqliteFailure(_, Some(message)) if message == "LIKE or GLOB pattern too complex")
}

pub(super) fn allow_long_patterns(sqlite: &Connection) -> Result<()> {
    let originals = Originals::new(sqlite.limit(Limit::SQLITE_LIMIT_LENGTH)?);
    for (name, arguments) in [("like", 2), ("like", 3), ("glob", 2)] {
        originals.stand_in(sqlite, name, arguments, MAX_WORK)?;
    }
    Ok(())
}

fn starts_a_character(byte: &u8) -> bool {
    byte & 0xc0 != 0x80
}

fn instr(call: &Context, originals: &Originals) -> Result<Cell> {
    let characters_before = match (call.get_raw(0), call.get_raw(1)) {
        (ValueRef::Null, _) | (_, ValueRef::Null) => return Ok(Cell::Null),
        (ValueRef::Blob(bytes), ValueRef::Blob(wanted)) => memmem::find(bytes, wanted),
        (ValueRef::Text(text), ValueRef::Text(wanted))
            if [text, wanted]
                .iter()
                .all(|bytes| bytes.first().is_none_or(starts_a_character)) =>
        {
            memmem::find(text, wanted).map(|at| text[..at].iter().filter(|byte| starts_a_character(byte)).count())
        }
        _ => return originals.call("instr", call, MAX_WORK),
    };
    Ok(Cell::Integer(characters_before.map_or(0, |count| count as i64 + 1)))
}

fn replace(call: &Context, originals: &Originals) -> Result<Cell> {
    let (text, old, new) = match (call.get_raw(0), call.get_raw(1), call.get_raw(2)) {
        (ValueRef::Null, ..) => return Ok(Cell::Null),
        (ValueRef::Text(text), ValueRef::Text(old @ [1..=255, ..]), ValueRef::Text(new)) => (text, old, new),
        _ => return originals.call("replace", call, MAX_WORK),
    };
    let mut replaced = Vec::with_capacity(text.len());
    let mut copied = 0;
    for at in memmem::find_iter(text, old) {
        replaced.extend_from_slice(&text[copied..at]);
        replaced.extend_from_slice(new);
        copied = at + old.len();
        if replaced.len() > originals.largest_value as usize {
            return Err(Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_TOOBIG), None));
        }
    }
    replaced.extend_from_slice(&text[copied..]);
    Ok(Cell::Text(replaced))
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn every_stand_in_answers_as_sqlite_does() {
        let plain = Connection::open_in_memory().unwrap();
        let guarded = Connection::open_in_memory().unwrap();
        install(&guarded, 1 << 20).unwrap();
        allow_long_patterns(&guarded).unwrap();
        let calls = [
            "instr(A, B)",
            "replace(A, B, C)",
            "trim(A, B)",
            "ltrim(A, B)",
            "rtrim(A, B)",
            "unhex(A, B)",
            "A LIKE B",
            "A LIKE B ESCAPE 'a'",
            "A GLOB B",
            "json_array(json_patch(json_object('a', A), json_object('b', B, 'a', C)))",
        ];
        let mut rng = StdRng::seed_from_u64(9);
        let literal = |rng: &mut StdRng| {
            let pieces: [&[u8]; 9] = [
                b"a",
                b"ab",
                b"1",
                b"%",
                b"*",
                "\u{e9}".as_bytes(),
                b"\0",
                b"\xa9",
                b"\xc3",
            ];
            let bytes: Vec<u8> = (0..rng.random_range(0..5))
                .flat_map(|_| pieces.choose(rng).unwrap().to_vec())
                .collect();
            match rng.random_range(0..10) {
                0 => "NULL".into(),
                1 => ["1", "11", "1.5", "1e100"].choose(rng).unwrap().to_string(),
                2 => format!("x'{}'", hex::encode(bytes)),
                _ => format!("cast(x'{}' as text)", hex::encode(bytes)),
            }
        };
        for _ in 0..20_000 {
            let template = calls.choose(&mut rng).unwrap();
            let call: String = template
                .split_inclusive([' ', ',', '(', ')'])
                .map(|word| match word.trim_end_matches([' ', ',', ')']) {
                    "A" | "B" | "C" => literal(&mut rng) + &word[1..],
                    _ => word.into(),
                })
                .collect();
            let sql = format!("SELECT typeof({call}) || hex({call})");
            let answer = |sqlite: &Connection| sqlite.query_row(&sql, [], |row| row.get::<_, String>(0)).ok();
            assert_eq!(answer(&guarded), answer(&plain), "{call}");
        }
    }
}
