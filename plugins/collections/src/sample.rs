//! What a column's values say that its declared type does not.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use toolyard_sdk::Result;
use toolyard_sdk::sql::{self, Value as Cell};

use crate::collection::{Collection, Column};
use crate::kind::Kind;
use crate::privacy::words;
use crate::time::{self, Form, Time, USUAL_FORM, Unit};

/// How many rows are read at each end of a table.
const ROWS: usize = 64;
const SAMPLE_TTL: Duration = Duration::from_secs(5);
const MAX_NEIGHBOURS: usize = 20;
/// A number below this, which is 1973 in seconds, is more likely a quantity than a time.
const LEAST_COUNT: f64 = 1e8;
const TIME_WORDS: [&str; 14] = [
    "at",
    "on",
    "date",
    "time",
    "datetime",
    "timestamp",
    "ts",
    "created",
    "updated",
    "modified",
    "expires",
    "expiry",
    "until",
    "since",
];

pub struct Sample {
    /// The starts of some values that are not null, the newest first.
    pub values: Vec<Cell>,
    /// Whether there are other rows.
    pub is_partial: bool,
    taken: Instant,
    kind: Kind,
    time_form: OnceCell<Option<Form>>,
}

impl Sample {
    fn new(column: &Column, values: Vec<Cell>, is_partial: bool) -> Rc<Self> {
        Rc::new(Self {
            values,
            is_partial,
            taken: Instant::now(),
            kind: column.kind,
            time_form: OnceCell::new(),
        })
    }

    /// The form of its values, if they are times.
    pub fn time_form(&self) -> Option<Form> {
        self.time_form
            .get_or_init(|| time_form(self.kind, &self.values))
            .clone()
    }
}

/// A large table's last sample. A small one is read each time, since its next row may tell more.
#[derive(Clone, Default)]
pub struct CachedSample(RefCell<Option<Rc<Sample>>>);

/// A column of the database that is declared, or named, as one of times.
pub struct TimeColumn {
    pub table_in_sql: String,
    pub name: String,
    pub kind: Kind,
}

fn start_of(column: &str, is_on_postgres: bool) -> String {
    match is_on_postgres {
        true => format!("left({column}::text, 48)"),
        false => format!("CASE WHEN {column} < '' THEN {column} ELSE substr(CAST({column} AS TEXT), 1, 48) END"),
    }
}

fn not_null(cells: Vec<Cell>) -> Vec<Cell> {
    cells.into_iter().filter(|cell| *cell != Cell::Null).collect()
}

pub fn take(collection: &Collection, column: &Column) -> Result<Rc<Sample>> {
    if let Some(cached) = column
        .sample
        .0
        .borrow()
        .as_ref()
        .filter(|cached| cached.taken.elapsed() < SAMPLE_TTL)
    {
        return Ok(cached.clone());
    }
    let select = format!(
        "SELECT {} AS start FROM {}",
        start_of(&collection.refer_to(&column.name), collection.is_on_postgres),
        collection.in_sql
    );
    let by_key: Vec<String> = collection
        .key_columns()
        .map(|part| collection.refer_to(&part.name) + " DESC")
        .collect();
    let statement = match by_key.is_empty() {
        true => format!("{select} LIMIT {}", 2 * ROWS),
        false => format!(
            "SELECT * FROM ({select} ORDER BY {} LIMIT {ROWS}) AS newest UNION ALL SELECT * FROM ({select} LIMIT {ROWS}) AS oldest",
            by_key.join(", ")
        ),
    };
    let cells = sql::raw(&statement, ())?.cells;
    let is_partial = cells.len() == 2 * ROWS;
    let sample = Sample::new(column, not_null(cells), is_partial);
    *column.sample.0.borrow_mut() = sample.is_partial.then(|| sample.clone());
    Ok(sample)
}

/// A sample that is empty only if the column is, however rare its values are.
pub fn take_values(collection: &Collection, column: &Column) -> Result<Rc<Sample>> {
    let sample = take(collection, column)?;
    if !(sample.values.is_empty() && sample.is_partial) {
        return Ok(sample);
    }
    let name = collection.refer_to(&column.name);
    let statement = format!(
        "SELECT {} FROM {} WHERE {name} IS NOT NULL LIMIT {ROWS}",
        start_of(&name, false),
        collection.in_sql
    );
    let sample = Sample::new(column, sql::raw(&statement, ())?.cells, true);
    *column.sample.0.borrow_mut() = Some(sample.clone());
    Ok(sample)
}

pub fn is_named_as_a_time(name: &str) -> bool {
    words(name)
        .last()
        .is_some_and(|last| TIME_WORDS.contains(&last.as_str()))
}

/// The form of these values, if they are times. Where the type does not say so, every one must look like a time.
pub fn time_form(kind: Kind, values: &[Cell]) -> Option<Form> {
    let is_time = |cell: &Cell| match cell {
        Cell::Text(text) => text.is_empty() || Time::parse(text).is_some(),
        _ => values.iter().filter_map(time::number).any(|count| count >= LEAST_COUNT),
    };
    Form::of(values).filter(|_| kind.is_stored_time() || values.iter().all(is_time))
}

/// The form for the first time in a column: that of the database's other such columns, or what its default gives.
pub fn first_time_form(collection: &Collection, column: &Column) -> Result<Option<Form>> {
    let mut neighbours: Vec<&TimeColumn> = collection
        .time_columns
        .iter()
        .filter(|other| other.kind == column.kind)
        .collect();
    // Tables that start with `_` are written by migration tools, and not by the application.
    neighbours.sort_by_key(|other| {
        (
            other.table_in_sql != collection.in_sql,
            other.table_in_sql.starts_with("\"_"),
        )
    });
    for TimeColumn {
        table_in_sql,
        name,
        kind,
    } in neighbours.into_iter().take(MAX_NEIGHBOURS)
    {
        let start = start_of(&format!("{table_in_sql}.{}", sql::quote(name)), false);
        let values = not_null(sql::raw(&format!("SELECT {start} FROM {table_in_sql} LIMIT {ROWS}"), ())?.cells);
        if let Some(form) = time_form(*kind, &values) {
            return Ok(Some(form));
        }
    }
    let default = column.default_in_sql.as_deref().unwrap_or_default().to_lowercase();
    let is_a_count = ["unixepoch", "'%s'", "julianday"]
        .iter()
        .any(|sign| default.contains(sign));
    Ok(match column.kind {
        _ if is_a_count && (default.contains("1000") || default.contains("86400000")) => {
            Some(Form::Count(Unit::Milliseconds))
        }
        _ if is_a_count => Some(Form::Count(Unit::Seconds)),
        Kind::StoredDay => Some(Form::Date),
        Kind::StoredTime => Some(USUAL_FORM),
        _ => column.defaults_to_now().then_some(USUAL_FORM),
    })
}
